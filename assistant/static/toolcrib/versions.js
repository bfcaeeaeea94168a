// A user's message with its editor, and the arrows that step between a message's versions.

import { armLater } from "./clicks.js";
import { el, fill, iconButton } from "./dom.js";
import { Draft } from "./draft.js";
import { acceptFiles, fileItem, removableItem } from "./files.js";

const touchScreen = matchMedia("(pointer: coarse)");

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

/** `edit(turnId, {text, files, remove, key})` sends a new version, and rejects if that fails. */
export function questionView(message, turnId, { edit, step }) {
  const { text, parent, attachments = [] } = message;
  // A message's versions share a draft, so that it stays in view if another tab changes the version.
  const draft = Draft.of(`edit:${parent ?? location.pathname}`);
  const node = el("div.question");
  const pencil = iconButton("edit", "Edit this", () => {
    draft.change({ text, isEditing: true });
    showEditor();
    node.querySelector("textarea").focus();
  });
  pencil.classList.add("edit");
  const draw = (...parts) => fill(node, el("h2.unseen", "You"), ...parts);

  function showText() {
    draw(
      attachments.length && el("ul.files", ...attachments.map((file) => fileItem(file))),
      text && el("p.bubble", { dir: "auto" }, text),
      el("footer", pencil, stepper(message, step)),
    );
  }

  function showEditor() {
    const isOwn = (id) => attachments.some((file) => file.id === id);
    const post = (version) => edit(turnId, { ...version, remove: version.remove.filter(isOwn) });
    const isChanged = () => draft.text !== text || draft.files.length || draft.remove.length;
    const cancel = () => {
      draft.clear();
      showText();
      pencil.focus();
    };
    draw(editor(draft, attachments, { send: () => draft.send(post), cancel, isChanged }));
  }

  if (draft.isEmpty) showText();
  else showEditor();
  return node;
}

/** A form that changes `draft`, a new version of a message that has these `attachments`. */
function editor(draft, attachments, { send, cancel, isChanged }) {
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
    fill(files, ...[...kept, ...draft.files].map((file) => removableItem(file, () => takeOff(file))));
    fill(problem);
  }

  function add(more) {
    draft.attach(more);
    drawFiles();
  }

  function takeOff(file) {
    if (draft.files.includes(file)) draft.detach(file);
    else draft.change({ remove: [...draft.remove, file.id] });
    drawFiles();
    attach.focus();
  }

  async function submit() {
    if (draft.sending) return; // From a form that has since been drawn again.
    form.disabled = true;
    fill(problem, draft.files.length && el("p.muted", "Uploading…"));
    try {
      await send();
    } catch (error) {
      fill(problem, el("p.note.error", error.message));
      form.disabled = false;
    }
  }

  acceptFiles(picker, box, add);
  form.ondrop = (event) => form.disabled || add(event.dataTransfer.files);
  box.oninput = () => draft.change({ text: box.value });
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") return isChanged() ? back.focus() : cancel(); // Only Cancel discards.
    if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
    event.preventDefault();
    if (!event.repeat && again.checkVisibility({ visibilityProperty: true })) submit();
  };
  drawFiles();
  return form;
}
