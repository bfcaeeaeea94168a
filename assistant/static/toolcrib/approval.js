// The form on a waiting call: approve it, edit its arguments first, or decline it.

import { escapeInvisible } from "./arguments.js";
import { armLater } from "./clicks.js";
import { $, el, fill } from "./dom.js";

const INVISIBLES = "These arguments hold invisible characters, shown here by their codes.";

const button = (kind, label, onclick) => el(kind, { type: "button", onclick }, label);

/** `fields` shows the arguments. `decide(body)` posts a decision, and rejects if that fails. */
export function approvalForm(call, fields, decide) {
  const problem = el("div", { role: "alert" });
  const form = el("fieldset.decision", { ariaLabel: `Approval of ${call.name}` });
  form.oninput = () => fill(problem);

  /** A button that decides the call. */
  const deciding = (kind, label, body) => armLater(button(kind, label, () => submit(body())));

  async function submit(body) {
    form.disabled = true;
    fill(problem);
    try {
      await decide(body);
      $("scroller").focus({ preventScroll: true });
    } catch (error) {
      fill(problem, el("p.note.error", error.message));
      form.disabled = false;
      focusSafely();
    }
  }

  /** Never on a button that decides, which a key that is still held down would press. */
  function focusSafely() {
    form.querySelector("textarea, input, button:not(.guarded)").focus();
  }

  function step(content, ...buttons) {
    fill(form, ...content, fill(problem), el("div.buttons", ...buttons));
    if (form.isConnected) focusSafely();
  }

  function review() {
    const risk = call.read_only ? "This tool sends data outside." : "This tool may make a change.";
    step(
      [
        el("p.muted", `${risk} If you approve, it runs once, with exactly this:`),
        fields,
        fields.querySelector("mark") && el("p.note.warning", INVISIBLES),
      ],
      deciding("button.primary", "Approve", () => ({ approve: true })),
      button("button", "Edit", edit),
      button("button", "Decline…", decline),
    );
  }

  function edit() {
    const value = escapeInvisible(call.arguments_text);
    const rows = Math.min(value.split("\n").length + 1, 16);
    const editor = el("textarea", { value, rows, spellcheck: false });
    const edited = () => ({ approve: true, arguments: editor.value });
    step(
      [el("label", "Arguments, as JSON", editor)],
      deciding("button.primary", "Run with these", edited),
      button("button.quiet", "Back", review),
    );
  }

  function decline() {
    const reason = el("input", { maxLength: 2000 });
    const declined = () => ({ approve: false, reason: reason.value });
    reason.onkeydown = ({ key, isComposing, repeat }) => {
      if (key === "Enter" && !isComposing && !repeat) submit(declined());
    };
    step(
      [fields, el("label", "Reason, for the model (optional)", reason)],
      deciding("button.danger", "Decline", declined),
      button("button.quiet", "Back", review),
    );
  }

  review();
  return form;
}
