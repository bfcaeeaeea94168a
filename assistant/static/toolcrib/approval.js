// The form on waiting calls: approve them, decline them, or edit a single one first.

import { argumentFields, escapeInvisible } from "./arguments.js";
import { CallTable, givenFiles, toolDescription } from "./call-table.js";
import { armLater } from "./clicks.js";
import { el, fill } from "./dom.js";
import { TurnStream } from "./stream.js";

const INVISIBLES = "These arguments hold invisible characters, shown here by their codes.";
const PAUSED = "An earlier call did not succeed, so what follows was not sent.";
const MOVING_ON = "A new message in the conversation withdraws what still waits.";

const button = (kind, label, onclick) => el(kind, { type: "button", onclick }, label);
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

/**
 * A form for calls that are all passed on, or all not. `decide(ids, body)` posts a decision, and
 * rejects if that fails. With `separate`, a table offers to show its calls one by one.
 */
export function approvalForm(calls, decide, separate) {
  const [first] = calls;
  const note = (call) => el("p.muted", consequence(call, calls.length > 1));
  const table = calls.length > 1 && new CallTable(calls, note);
  const fields = table.node ?? el("div.given", argumentFields(first.arguments_text), givenFiles(first));
  const warnings = [...new Set(calls.map((call) => call.problem))];
  const isPaused = calls.every((call) => call.paused);
  if (isPaused) warnings.unshift(PAUSED);
  if (fields.querySelector(".arguments mark")) warnings.push(INVISIBLES);
  const notes = warnings.map((text) => text && el("p.note.warning", text));
  if (isPassedOn(first) && first.conversation !== null) notes.push(el("p.muted", MOVING_ON));
  const goOn = el("input", { type: "checkbox" });
  if (calls.filter((call) => !call.read_only && !needsSecond(call)).length > 1) {
    notes.push(
      el("p.muted", "They run one at a time, in this order. If one fails, the rest wait for you again."),
      el("label.all", goOn, "Go on even if one fails"),
    );
  }
  const no = calls.every(needsSecond) ? "Withdraw" : "Decline";
  const problem = el("div", { role: "alert" });
  const ariaLabel = `Approval of ${table ? `${calls.length} calls` : first.name}`;
  const form = el("fieldset.decision", { ariaLabel });
  form.oninput = () => fill(problem);

  /** The calls that a yes is for. A no is for the same, or for all if none is ticked. */
  const ticked = () => (table ? table.ticked : calls);
  const refused = () => (ticked().length ? ticked() : calls);
  const howMany = ({ length }) => (table ? ` ${length === calls.length ? "all " : ""}${length}` : "");

  /** A button that decides the calls that are `chosen` now, which are those that its label counts. */
  const deciding = (kind, label, chosen, body) =>
    armLater(button(kind, label, () => submit(chosen, body())));

  async function submit(chosen, body) {
    form.disabled = true;
    fill(problem);
    try {
      await decide(chosen.map((call) => call.id), body);
    } catch (error) {
      fill(problem, el("p.note.error", error.message));
      form.disabled = false;
      focusSafely();
    }
  }

  /** Never on a button that decides or a checkbox, which a key still held down would press. */
  function focusSafely() {
    form.querySelector("textarea, input:not([type=checkbox]), button:not(.guarded)").focus();
  }

  /** `buttons()` gives the buttons, which are made again whenever the ticks change. */
  function step(content, buttons) {
    const row = el("div.buttons", ...buttons());
    form.onchange = ({ target }) => target.type === "checkbox" && fill(row, ...buttons());
    fill(form, ...content, fill(problem), row);
    if (form.isConnected) focusSafely();
  }

  function yes() {
    const chosen = ticked();
    const asks = refused().filter(needsSecond).length;
    let label = `${asks ? "Approve or ask for" : "Approve"}${howMany(chosen)}`;
    if (isPaused) label = table ? `Go on with${howMany(chosen)}` : "Go on";
    if (asks === refused().length) label = `Ask for approval${table ? ` of${howMany(chosen)}` : ""}`;
    const approved = () => ({ approve: true, on_failure: goOn.checked ? "continue" : "wait" });
    const control = deciding("button.primary", label, chosen, approved);
    return Object.assign(control, { disabled: !chosen.length });
  }

  function review() {
    const mayEdit = first.is_own !== false && !isPassedOn(first);
    step([!table && toolDescription(first), !table && note(first), fields, ...notes], () => [
      !isPassedOn(first) && yes(),
      !table && mayEdit && button("button", "Edit", edit),
      button("button", `${no}${howMany(refused())}…`, decline),
      table && mayEdit && separate && button("button.quiet", "One by one", separate),
    ]);
  }

  function edit() {
    const value = escapeInvisible(first.arguments_text);
    const rows = Math.min(value.split("\n").length + 1, 16);
    const editor = el("textarea", { value, rows, spellcheck: false });
    const edited = () => ({ approve: true, arguments: editor.value });
    const label = needsSecond(first) ? "Ask for approval of these" : "Run with these";
    step([el("label", "Arguments, as JSON", editor)], () => [
      deciding("button.primary", label, calls, edited),
      button("button.quiet", "Back", review),
    ]);
  }

  function decline() {
    const reason = el("input", { maxLength: 2000 });
    const declined = () => ({ approve: false, reason: reason.value });
    reason.onkeydown = ({ key, isComposing, repeat }) => {
      if (key === "Enter" && !isComposing && !repeat) submit(refused(), declined());
    };
    const reader = first.is_own === false ? first.requester : "the model";
    step([fields, el("label", `Reason, for ${reader} (optional)`, reason)], () => [
      deciding("button.danger", `${no}${howMany(refused())}`, refused(), declined),
      button("button.quiet", "Back", review),
    ]);
  }

  review();
  return form;
}
