// The form on waiting calls: approve them, decline them, or edit a single one first.

import { allowanceChoice } from "./allowing.js";
import { escapeInvisible, visible } from "./arguments.js";
import { CallTable, givenFiles, toolDescription } from "./call-table.js";
import { armLater } from "./clicks.js";
import { el, fill } from "./dom.js";
import { describedFields, effectOf } from "./effect.js";
import { TurnStream } from "./stream.js";

const INVISIBLES = "These arguments hold invisible characters, shown here by their codes.";
const PAUSES = {
  earlier: "An earlier call did not succeed, so what follows was not sent.",
  changed: "What this overwrites has changed since you approved it, so it was not sent. Look again.",
};
const MOVING_ON = "A new message in the conversation withdraws what still waits.";

const button = (kind, label, onclick) => el(kind, { type: "button", onclick }, label);
const shownOf = (call) => JSON.stringify([call.effect, call.problem, call.approvers, call.description]);
const groupsOf = (call) => call.approvers.join(" and ");

/** Whether the user asked for the call, and a rule leaves its approval to someone else. */
const needsSecond = (call) => call.is_own !== false && call.approvers.length > 0;

/** Whether the user has confirmed the call, and can now only withdraw it. */
export const isPassedOn = (call) => needsSecond(call) && call.confirmed;

export const waitingLabel = (call) => `Waiting for ${isPassedOn(call) ? groupsOf(call) : "you"}`;

/** Post a decision on these calls. Resolves to the stream of the turn that it starts. */
export function postDecision(ids, body) {
  if (ids.length === 1) return TurnStream.start(`/api/approvals/${ids[0]}/`, body);
  return TurnStream.start("/api/approvals/", { ids, ...body });
}

/** What saying yes does, for one call or for each of a tool's. */
function consequence(call, each) {
  const [it, what] = each ? ["each", "what is shown"] : ["it", "this"];
  const runs = `${it} runs once, with exactly ${what}:`;
  if (isPassedOn(call)) return `Once someone else in ${groupsOf(call)} approves, ${runs}`;
  if (needsSecond(call)) {
    const seen = "They see the call and your name, not the conversation.";
    return `Someone else in ${groupsOf(call)} must approve. ${seen} If they do, ${runs}`;
  }
  if (call.is_own === false) return `${call.requester} asks for this. If you approve, ${runs}`;
  const risk = call.read_only ? "This tool sends data outside." : "This tool may make a change.";
  return `${risk} If you approve, ${runs}`;
}

/** Keeps the form of each set of calls, so that drawing a page again loses no half-made edit. */
export class Forms {
  #kept = new Map();
  #used = new Map();

  /** The form for these calls, brought up to date. The other arguments are `approvalForm`'s. */
  for(calls, ...rest) {
    const key = JSON.stringify(calls.map((call) => [call.id, isPassedOn(call), call.paused]));
    const form = this.#kept.get(key) ?? approvalForm(calls, ...rest);
    form.update(calls);
    this.#used.set(key, form);
    return form;
  }

  /** Forget the forms that were not asked for since the last time. */
  prune() {
    [this.#kept, this.#used] = [this.#used, new Map()];
  }
}

/**
 * A form for calls that are all passed on, or all not. `decide(ids, body)` posts a decision, and
 * rejects if that fails. With `separate`, a table offers to show its calls one by one.
 */
function approvalForm(calls, decide, separate) {
  let [first] = calls;
  let table, fields, reviewing;
  const note = (call) => el("p.muted", consequence(call, calls.length > 1));
  const goOn = el("input", { type: "checkbox" });
  const reason = el("input", { maxLength: 2000, value: first.reason ?? "" });
  let editsReason = false;
  const no = calls.every(needsSecond) ? "Withdraw" : "Decline";
  const problem = el("div", { role: "alert" });
  const ariaLabel = `Approval of ${calls.length > 1 ? `${calls.length} calls` : first.name}`;
  const form = el("fieldset.decision", { ariaLabel });
  form.oninput = () => fill(problem);

  /** The calls that a yes is for. A no is for the same, or for all if none is ticked. */
  const ticked = () => (table ? table.ticked : calls);
  const refused = () => (ticked().length ? ticked() : calls);
  const howMany = ({ length }) => (table ? ` ${length === calls.length ? "all " : ""}${length}` : "");
  const mayEdit = () => first.is_own !== false && !isPassedOn(first);
  const approved = () => ({
    approve: true,
    on_failure: goOn.checked ? "continue" : "wait",
    reason: editsReason ? reason.value : undefined,
  });

  /** A button that decides the calls that are `chosen` now, which are those that its label counts. */
  const deciding = (kind, label, chosen, body) => armLater(button(kind, label, () => submit(chosen, body)));

  async function submit(chosen, body) {
    form.disabled = true;
    fill(problem);
    try {
      await decide(chosen.map((call) => call.id), await body());
    } catch (error) {
      fill(problem, el("p.note.error", error.message));
      form.disabled = false;
      focusSafely();
    }
  }

  /** Never on a button that decides or a checkbox, which a key still held down would press. */
  function focusSafely() {
    form.querySelector("textarea, input:not([type=checkbox]), .buttons button:not(.guarded)").focus();
  }

  /** `buttons()` gives the buttons, which are made again whenever the ticks change. */
  function step(content, buttons, { takesFocus = true } = {}) {
    const row = el("div.buttons", ...buttons());
    form.onchange = ({ target }) => target.type === "checkbox" && fill(row, ...buttons());
    fill(form, ...content, fill(problem), row);
    reviewing = false;
    if (form.isConnected && takesFocus) focusSafely();
  }

  function yes() {
    const chosen = ticked();
    const asks = refused().filter(needsSecond).length;
    let label = `${asks ? "Approve or ask for" : "Approve"}${howMany(chosen)}`;
    if (calls.every((call) => call.paused === "earlier")) label = table ? `Go on with${howMany(chosen)}` : "Go on";
    if (asks === refused().length) label = `Ask for approval${table ? ` of${howMany(chosen)}` : ""}`;
    const control = deciding("button.primary", label, chosen, approved);
    return Object.assign(control, { disabled: chosen.every((call) => call.problem) });
  }

  function reasonLine() {
    if (editsReason) return el("label", "Reason, for approvers and the log", reason);
    const change = () => {
      editsReason = true;
      review();
    };
    const label = first.is_own === false ? "Reason given: " : "Reason: ";
    return first.reason && el("p.reason", el("span.muted", label), el("q", visible(first.reason)), mayEdit() && button("button.quiet", "Edit reason", change));
  }

  function notes() {
    const warnings = new Set(calls.flatMap((call) => [PAUSES[call.paused], call.problem]));
    if (calls.some((call) => escapeInvisible(call.arguments_text) !== call.arguments_text) || fields.querySelector(".arguments mark")) {
      warnings.add(INVISIBLES);
    }
    const connect = calls.find((call) => call.connect_url)?.connect_url;
    const areWrites = calls.filter((call) => !call.read_only && !needsSecond(call)).length > 1;
    return [
      ...[...warnings].map((text) => text && el("p.note.warning", text)),
      connect && el("p", el("a.button", { href: connect }, "Connect your account")),
      isPassedOn(first) && first.conversation !== null && el("p.muted", MOVING_ON),
      areWrites && el("p.muted", "They run one at a time, in this order. If one fails, the rest wait for you again."),
      areWrites && el("label.all", goOn, "Go on even if one fails"),
    ];
  }

  function review(options) {
    table = calls.length > 1 && new CallTable(calls, note, { isOpen: table?.isOpen });
    fields = table.node ?? el("div.given", describedFields(first), givenFiles(first));
    const about = table ? [reasonLine()] : [effectOf(first), reasonLine(), toolDescription(first), note(first)];
    const mayAllow = calls.every((call) => call.can_allow && call.name === first.name && !call.problem);
    const buttons = () => [
      !isPassedOn(first) && yes(),
      !table && mayEdit() && button("button", "Edit", edit),
      button("button", `${no}${howMany(refused())}…`, decline),
      mayAllow && ticked().length && button("button.quiet", "Allow in this chat…", allow),
      table && mayEdit() && separate && button("button.quiet", "One by one", separate),
    ];
    step([...about, fields, ...notes()], buttons, options);
    reviewing = true;
  }

  const back = () => button("button.quiet", "Back", () => review());

  function edit() {
    const value = escapeInvisible(first.arguments_text);
    const rows = Math.min(value.split("\n").length + 1, 16);
    const editor = el("textarea", { value, rows, spellcheck: false });
    const edited = () => ({ ...approved(), arguments: editor.value });
    const label = needsSecond(first) ? "Ask for approval of these" : "Run with these";
    step([el("label", "Arguments, as JSON", editor)], () => [deciding("button.primary", label, calls, edited), back()]);
  }

  function allow() {
    const chosen = ticked();
    const { node, save } = allowanceChoice(chosen);
    const allowed = () => save().then(approved);
    step([node], () => [deciding("button.primary", `Allow, and approve${howMany(chosen)}`, chosen, allowed), back()]);
  }

  function decline() {
    const why = el("input", { maxLength: 2000 });
    const declined = () => ({ approve: false, reason: why.value });
    why.onkeydown = ({ key, isComposing, repeat }) => {
      if (key === "Enter" && !isComposing && !repeat) submit(refused(), declined);
    };
    const reader = first.is_own === false ? first.requester : "the model";
    step([fields, el("label", `Reason, for ${reader} (optional)`, why)], () => [
      deciding("button.danger", `${no}${howMany(refused())}`, refused(), declined),
      back(),
    ]);
  }

  /** Take newer records of the same calls. What the user is writing is left alone. */
  form.update = (fresh) => {
    const isSame = fresh.every((call, at) => call === calls[at] || shownOf(call) === shownOf(calls[at]));
    [calls, [first]] = [fresh, fresh];
    if (isSame) return;
    const isWriting = document.activeElement === reason;
    if (reviewing && !isWriting) review({ takesFocus: form.contains(document.activeElement) });
  };
  review();
  return form;
}
