// One tool call's card: taking shape, waiting for approval, then its outcome.

import { Arguments, escapeInvisible, visible } from "./arguments.js";
import { $, announce, copyButton, count, duration, el, fill, icon } from "./dom.js";

// Each state's label and tone. The first two are the page's own: the server has said nothing yet.
const STATES = {
  writing: ["Being written", "busy"],
  written: ["Not run yet", "neutral"],
  waiting: ["Waiting for you", "warning"],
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

function fieldsOf(text) {
  const fields = new Arguments();
  fields.write(text);
  return fields.node;
}

export class CallCard {
  #status = el("span");
  #gist = el("span.gist.clipped");
  #body = el("div.body");
  #draft = new Arguments();
  #drafted = 0;
  #overflow = el("p.muted");
  #decide;

  /** `decide(id, body)` posts a decision, and rejects if the server refuses it. */
  constructor({ id, name }, decide) {
    this.id = id;
    this.name = name;
    this.#decide = decide;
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

  /** Show the server's record of the call. */
  update(call) {
    if (call.state === this.state) return;
    this.#enter(call.state, call.milliseconds);
    const done = call.state === "done";
    this.node.open = !done;
    const gist = done ? call.arguments_text.slice(1, 200).replace(/\s+/g, " ") : "";
    this.#gist.textContent = gist.replace(/"(\w+)":|}$/g, (_, key) => (key ? `${key}:` : ""));
    // A closed card is drawn when it is opened, which keeps long conversations quick.
    this.node.ontoggle = done ? () => this.node.open && this.#draw(call) : null;
    if (done) fill(this.#body);
    else this.#draw(call);
  }

  #enter(state, milliseconds) {
    const [label, tone] = STATES[state];
    this.state = this.node.dataset.state = state;
    this.#status.className = `badge ${tone}`;
    this.#status.textContent =
      milliseconds == null ? label : `${label} · ${duration(milliseconds)}`;
  }

  #draw(call) {
    const fields = fieldsOf(call.arguments_text ?? call.written);
    if (call.state === "waiting") return this.#ask(call, fields);
    const copy = copyButton("Copy result", () => call.result);
    fill(
      this.#body,
      call.edited && el("p.muted", "You edited these arguments, and the model was told."),
      fields,
      call.result && el("div.result", el("pre", { tabIndex: 0 }, call.result), copy),
      call.connect_url && el("a.button", { href: call.connect_url }, "Connect your account"),
    );
  }

  #ask(call, fields) {
    const button = (kind, label, onclick) => el(kind, { type: "button", onclick }, label);
    const problem = el("div", { role: "alert" });
    const form = el("fieldset.decision", { ariaLabel: `Approval of ${call.name}` });
    const submit = async (body) => {
      form.disabled = true;
      try {
        await this.#decide(this.id, body);
        $("scroller").focus({ preventScroll: true });
      } catch (error) {
        fill(problem, el("p.note.error", error.message));
        form.disabled = false;
        form.querySelector("textarea, input, button").focus();
      }
    };
    const step = (content, ...buttons) => {
      fill(form, ...content, fill(problem), el("div.buttons", ...buttons));
      form.querySelector("textarea, input")?.focus();
    };
    const back = button("button.quiet", "Back", () => {
      review();
      form.querySelector("button").focus();
    });
    const edit = () => {
      const value = escapeInvisible(call.arguments_text);
      const rows = Math.min(value.split("\n").length + 1, 16);
      const editor = el("textarea", { value, rows, spellcheck: false });
      const run = () => submit({ approve: true, arguments: editor.value });
      step(
        [el("label", "Arguments, as JSON", editor)],
        button("button.primary", "Run with these", run),
        back,
      );
    };
    const decline = () => {
      const confirm = () => submit({ approve: false, reason: reason.value });
      const reason = el("input", { maxLength: 2000 });
      reason.onkeydown = ({ key, isComposing }) => {
        if (key === "Enter" && !isComposing) confirm();
      };
      const label = el("label", "Reason, for the model (optional)", reason);
      step([fields, label], button("button.danger", "Decline", confirm), back);
    };
    // The second click of a double click may land on another call that has moved under it.
    const approve = (click) => {
      if (click.detail < 2) submit({ approve: true });
    };
    const review = () => {
      const risk = call.read_only
        ? "This tool sends data outside."
        : "This tool may make a change.";
      const warning = "These arguments hold invisible characters, shown here by their codes.";
      step(
        [
          el("p.muted", `${risk} If you approve, it runs once, with exactly this:`),
          fields,
          fields.querySelector("mark") && el("p.note.warning", warning),
        ],
        button("button.primary", "Approve", approve),
        button("button", "Edit", edit),
        button("button", "Decline…", decline),
      );
    };
    review();
    fill(this.#body, form);
    announce(`${call.name} is waiting for your approval.`);
  }
}
