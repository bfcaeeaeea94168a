// A user's message with its editor, and the arrows that step between a message's versions.

import { armLater } from "./clicks.js";
import { el, fill, iconButton } from "./dom.js";
import { acceptFiles, checkReadable, fileItem, removableItem } from "./files.js";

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

/** `edit(turnId, draft)` sends a new version, and rejects if that fails. */
export function questionView(message, turnId, { edit, step }) {
  const { text, attachments = [], versions = [] } = message;
  const node = el("div.question");
  const draw = (...parts) => fill(node, el("h2.unseen", "You"), ...parts);
  const pencil = iconButton("edit", "Edit this", () => {
    unsent.set(turnId, { text, remove: [], files: [] });
    showEditor();
    node.querySelector("textarea").focus();
  });
  pencil.classList.add("edit");

  function showText() {
    draw(
      attachments.length && el("ul.files", ...attachments.map((file) => fileItem(file))),
      text && el("p.bubble", { dir: "auto" }, text),
      el("footer", pencil, stepper(message, step)),
    );
  }

  function showEditor() {
    const draft = unsent.get(turnId);
    const send = () => edit(turnId, draft).then(() => unsent.delete(turnId));
    const cancel = () => {
      unsent.delete(turnId);
      showText();
      pencil.focus();
    };
    draw(editor(draft, attachments, { send, cancel }));
  }

  // An edit whose response was lost has arrived if this later version has its text.
  for (const [turn, { posted, text: typed }] of unsent) {
    if (turn !== turnId && versions.includes(posted) && typed === text) unsent.delete(turn);
  }
  if (unsent.has(turnId)) showEditor();
  else showText();
  return node;
}

/** A form that changes `draft`: its `text`, the ids of attachments to `remove`, and new `files`. */
function editor(draft, attachments, { send, cancel }) {
  const box = el("textarea", { value: draft.text, dir: "auto", ariaLabel: "New version" });
  const files = el("ul.files");
  const picker = el("input", { type: "file", multiple: true, hidden: true });
  const attach = iconButton("clip", "Attach to this version", () => picker.click());
  const again = armLater(el("button.primary", { type: "button", onclick: submit }, "Send again"));
  const back = el("button.quiet", { type: "button", onclick: cancel }, "Cancel");
  const problem = el("div", { role: "alert" });
  const hint = el("p.muted", "The earlier version is kept. Changes that tools made are not undone.");
  const buttons = el("div.buttons", again, back, attach, picker);
  const form = el("fieldset.editor", files, box, problem, hint, buttons);

  function drawFiles() {
    const kept = attachments.filter(({ id }) => !draft.remove.includes(id));
    fill(files, ...[...kept, ...draft.files].map((file) => removableItem(file, () => remove(file))));
    fill(problem);
  }

  function add(more) {
    draft.files.push(...more);
    drawFiles();
  }

  function remove(file) {
    if (file instanceof File) draft.files = draft.files.filter((other) => other !== file);
    else draft.remove.push(file.id);
    drawFiles();
    attach.focus();
  }

  async function submit() {
    form.disabled = true;
    fill(problem, draft.files.length && el("p.muted", "Uploading…"));
    try {
      await Promise.all(draft.files.map(checkReadable));
      await send();
    } catch (error) {
      fill(problem, el("p.note.error", error.message));
      form.disabled = false;
    }
  }

  acceptFiles(picker, box, add);
  form.ondrop = (event) => form.disabled || add(event.dataTransfer.files);
  box.oninput = () => (draft.text = box.value);
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") cancel();
    if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
    event.preventDefault();
    if (!event.repeat && again.checkVisibility({ visibilityProperty: true })) submit();
  };
  drawFiles();
  return form;
}
