// One tool call's card: taking shape, waiting for approval, then its outcome.

import { waitingLabel } from "./approval.js";
import { Arguments, argumentFields, visible } from "./arguments.js";
import { givenFiles } from "./call-table.js";
import { codeBlock } from "./code.js";
import { copyButton, count, duration, el, fill, icon, number } from "./dom.js";
import { describedFields, effectOf } from "./effect.js";
import { fileItem } from "./files.js";
import { redoButtons } from "./redo.js";

// Each state's label and tone. The server doesn't name the first two, nor "queued".
const STATES = {
  writing: ["Being written", "busy"],
  written: ["Not run yet", "neutral"],
  waiting: ["Waiting for you", "warning"],
  queued: ["Queued", "neutral"],
  running: ["Running", "busy"],
  done: ["Done", "good"],
  failed: ["Failed", "bad"],
  unknown: ["Outcome unknown", "warning"],
  invalid: ["Invalid, not run", "bad"],
  cut_off: ["Cut off, not run", "bad"],
  declined: ["Declined", "neutral"],
  withdrawn: ["Withdrawn", "neutral"],
  cancelled: ["Cancelled", "neutral"],
};
// Laying out a longer draft again at every fragment would stall the page.
const LONGEST_DRAFT = 20_000;

export function badge(state, milliseconds) {
  const [label, tone] = STATES[state];
  const text = milliseconds == null ? label : `${label} · ${duration(milliseconds)}`;
  return { className: `badge ${tone}`, textContent: text };
}

/** The card that shows how far a batch of writes has come. `more` may be a button to stop it. */
export function batchCard({ name, done, total }, more) {
  const title = el("b", `Running ${number(done + 1)} of ${number(total)}: `, visible(name));
  const bar = el("progress", { max: total, value: done, ariaLabel: "Calls that have ended" });
  return el("section.waiting.batch", el("header", icon("tool"), title, more), bar);
}

/** The code of a valid `run_code` call. */
function codeOf(call) {
  return call.name === "run_code" && call.arguments_text && JSON.parse(call.arguments_text).code;
}

/** The calls that a call's code made. */
function callsMade(calls) {
  const rows = calls.map(({ name, written, state, milliseconds, files }) =>
    el(
      "li",
      el("b", visible(name)),
      el("code", visible(written)),
      Object.assign(el("span"), badge(state, milliseconds)),
      files.length && el("ul.files", ...files.map((file) => fileItem(file, file.handle))),
    ),
  );
  const label = `The code made ${count(calls.length, "call")}`;
  return el("div.made", el("p.muted", label), el("ol", { tabIndex: 0, ariaLabel: label }, ...rows));
}

export class CallCard {
  #status = el("span");
  #gist = el("span.gist.clipped");
  #body = el("div.body");
  #draft = new Arguments();
  #drafted = 0;
  #overflow = el("p.muted");
  #progress = el("p.muted.progress");
  #transcript;
  /** The server's record of the call, once there is one. */
  call;
  /** The files that the call returned. They go after its card, so that they show when it is shut. */
  returned = el("ul.files.returned");

  /** `transcript` is told by `waitingChanged(waits)` of a write or a call that waits. */
  constructor({ id, name }, transcript) {
    this.id = id;
    this.name = name;
    this.#transcript = transcript;
    const summary = el("summary", icon("tool"), el("b", visible(name)), this.#gist, this.#status);
    this.node = el("details.call", { open: true }, summary, this.#body);
    fill(this.#body, this.#draft.node, this.#overflow);
    this.#enter("writing");
  }

  write(delta) {
    if (this.#drafted < LONGEST_DRAFT) this.#draft.write(delta.slice(0, LONGEST_DRAFT));
    this.#drafted += delta.length;
    if (this.#drafted < LONGEST_DRAFT) return;
    this.#overflow.textContent = `${count(this.#drafted, "character")} so far. The rest is shown at the end.`;
  }

  endWriting() {
    if (this.state === "writing") this.#enter("written");
  }

  showProgress({ done, total, message }) {
    const isKnown = done != null && total > 0;
    const bar = el("progress", { ariaLabel: "Progress", ...(isKnown && { max: total, value: done }) });
    const steps = isKnown ? `${number(done)} of ${number(total)}` : "";
    fill(this.#progress, bar, el("span", visible([steps, message].filter(Boolean).join(" · "))));
  }

  /** The call has left the queue. */
  markSent() {
    if (this.state === "running" && this.call.queued) this.#show({ ...this.call, queued: false });
  }

  /** Show the server's record of the call. */
  update(call) {
    if (call.state !== this.state || call.confirmed !== this.call.confirmed) this.#show(call);
  }

  /** Add what the inbox knows of a waiting call, such as its effect and any problem with it. */
  setDetails(listed) {
    if (this.state !== "waiting" || listed.state !== "waiting") return;
    this.call = { ...this.call, ...listed };
    this.#status.textContent = waitingLabel(this.call);
  }

  /** Put the form that decides this call alone on its card. */
  showForm(form) {
    if (this.#body.firstChild !== form) fill(this.#body, form);
  }

  #show(call) {
    const waits = [this.state, call.state].includes("waiting");
    if (waits || !call.read_only) this.#transcript.waitingChanged(waits);
    this.call = call = { description: this.call?.description, ...call };
    this.#enter(call.state, call.milliseconds);
    if (call.state === "waiting") this.#status.textContent = waitingLabel(call);
    fill(this.returned, ...call.files.map((file) => fileItem(file)));
    if (call.queued) Object.assign(this.#status, badge("queued"));
    const done = call.state === "done" || call.queued; // Either way, the card is shut.
    this.node.open = !done;
    const gist = done ? call.arguments_text.slice(1, 200).replace(/\s+/g, " ") : "";
    this.#gist.textContent = gist.replace(/"(\w+)":|}$/g, (_, key) => (key ? `${key}:` : ""));
    if (done && call.effect?.target) this.#gist.textContent = call.effect.target;
    if (done && call.allowance) this.#gist.textContent = `Allowed by ${call.allowance} · ${this.#gist.textContent}`;
    if (done && codeOf(call)) {
      const made = call.calls.length ? `${count(call.calls.length, "call")} · ` : "";
      this.#gist.textContent = made + codeOf(call).slice(0, 200).replace(/\s+/g, " ");
    }
    // A closed card is drawn when it is opened, which keeps long conversations quick.
    this.node.ontoggle = done ? () => this.node.open && this.#draw(call) : null;
    if (done) fill(this.#body);
    else this.#draw(call);
  }

  #enter(state, milliseconds) {
    this.state = this.node.dataset.state = state;
    Object.assign(this.#status, badge(state, milliseconds));
  }

  #draw(call) {
    if (call.state === "waiting") return fill(this.#body); // `WaitingCalls` gives it a form.
    const given = call.arguments_text ? describedFields(call) : argumentFields(call.written);
    const fields = el("div.given", given, givenFiles(call));
    const redo = redoButtons([call]);
    const copy = copyButton("Copy result", () => call.result);
    fill(
      this.#body,
      call.approver && call.state !== "declined" && el("p.muted", `Approved by ${call.approver}.`),
      call.allowance && el("p.muted", `It ran without asking, within the allowance ${call.allowance}. `, el("a", { href: "/approvals/#allowances" }, "Your allowances")),
      call.state === "done" && effectOf(call),
      call.edited && el("p.muted", "You edited these arguments, and the model was told."),
      codeOf(call) ? codeBlock(codeOf(call), "python") : fields,
      call.calls.length && callsMade(call.calls),
      call.result && el("div.result", el("pre", { tabIndex: 0 }, call.result), copy),
      call.whole_result && el("ul.files", fileItem(call.whole_result, call.whole_result.handle)),
      call.state === "running" && this.#progress,
      redo.length && el("div.buttons", ...redo),
      call.connect_url && connectLink(call.connect_url),
    );
  }
}

/** The link that a call needs the user to follow. One from a tool's server names its real host. */
function connectLink(href) {
  if (href.startsWith("/")) return el("a.button", { href }, "Connect your account");
  if (!URL.canParse(href)) return null;
  const link = el("a.button", { href, target: "_blank", rel: "noopener noreferrer" }, `Open ${new URL(href).host}`);
  return el("p", "This tool's server asks you to open a link. ", link);
}
