// A user's message with its editor, and the arrows that step between a message's versions.

import { armLater } from "./clicks.js";
import { el, fill, iconButton } from "./dom.js";
import { fileItem } from "./files.js";

const touchScreen = matchMedia("(pointer: coarse)");
// By turn. An edit that is being typed outlasts a redraw, and a visit to another conversation.
const unsent = new Map();

/** Null if the message has only one version. `step(id, stepper, arrowName)` shows another. */
export function stepper({ id, role, versions = [] }, step) {
  if (!versions.length) return null;
  const at = versions.indexOf(id);
  const what = role === "user" ? "message" : "answer";
  const arrow = (name, label, to) => {
    const button = iconButton(name, `${label} version`, () => step(to, node, name));
    return Object.assign(button, { name, disabled: !to });
  };
  const node = el(
    "span.versions",
    { role: "group", ariaLabel: `Versions of this ${what}` },
    arrow("left", "Previous", versions[at - 1]),
    `${at + 1} / ${versions.length}`,
    arrow("right", "Next", versions[at + 1]),
  );
  node.dataset.first = versions[0]; // The same for each of them.
  return node;
}

/** `edit(turnId, text)` sends a new version, and rejects if that fails. */
export function questionView(message, turnId, { edit, step }) {
  const { text, attachments = [] } = message;
  const files = attachments.length && el("ul.files", ...attachments.map((file) => fileItem(file)));
  const node = el("div.question");
  const draw = (...parts) => fill(node, el("h2.unseen", "You"), files, ...parts);
  const pencil = iconButton("edit", "Edit this", () => showEditor(text).focus());
  pencil.classList.add("edit");

  function showText() {
    unsent.delete(turnId);
    draw(text && el("p.bubble", { dir: "auto" }, text), el("footer", pencil, stepper(message, step)));
  }

  function showEditor(value) {
    const box = el("textarea", { value, dir: "auto", ariaLabel: "New version" });
    const send = armLater(el("button.primary", { type: "button", onclick: submit }, "Send again"));
    const back = el("button.quiet", { type: "button", onclick: cancel }, "Cancel");
    const problem = el("div", { role: "alert" });
    const hint = el("p.muted", "The earlier version is kept. Changes that tools made are not undone.");
    const form = el("fieldset.editor", box, problem, hint, el("div.buttons", send, back));

    function cancel() {
      showText();
      pencil.focus();
    }

    async function submit() {
      form.disabled = true;
      try {
        await edit(turnId, box.value);
        unsent.delete(turnId);
      } catch (error) {
        fill(problem, el("p.note.error", error.message));
        form.disabled = false;
      }
    }

    box.oninput = () => unsent.set(turnId, box.value);
    box.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") cancel();
      if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
      event.preventDefault();
      if (!event.repeat && send.checkVisibility({ visibilityProperty: true })) submit();
    };
    draw(form);
    return box;
  }

  if (unsent.has(turnId)) showEditor(unsent.get(turnId));
  else showText();
  return node;
}
