// A user's message with its editor, and the arrows that step between a message's versions.

import { armLater } from "./clicks.js";
import { el, fill, iconButton } from "./dom.js";
import { Draft } from "./draft.js";
import { acceptFiles, fileItem, removableItem } from "./files.js";

const touchScreen = matchMedia("(pointer: coarse)");
const opened = new Map(); // By draft: the turn whose editor it is in, and the files to `remove`.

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

/** `edit(turnId, {text, files, remove})` sends a new version, and rejects if that fails. */
export function questionView(message, turnId, { edit, step }) {
  const { text, parent, attachments = [] } = message;
  // A message's versions share a draft, so that it stays in view if another tab changes the version.
  const draft = Draft.of(`edit:${parent ?? location.pathname}`);
  const node = el("div.question");
  const pencil = iconButton("edit", "Edit this", () => {
    draft.change({ text });
    showEditor();
    node.querySelector("textarea").focus();
  });
  pencil.classList.add("edit");
  const draw = (...parts) => fill(node, el("h2.unseen", "You"), ...parts);

  function showText() {
    opened.delete(draft);
    draft.change({ text: "", files: [] });
    draw(
      attachments.length && el("ul.files", ...attachments.map((file) => fileItem(file))),
      text && el("p.bubble", { dir: "auto" }, text),
      el("footer", pencil, stepper(message, step)),
    );
  }

  function showEditor() {
    const remove = opened.get(draft)?.turnId === turnId ? opened.get(draft).remove : [];
    opened.set(draft, { turnId, remove });
    const post = ({ text, files }) => edit(turnId, { text, files, remove });
    const send = () => draft.send(post).then(() => opened.delete(draft));
    const cancel = () => {
      showText();
      pencil.focus();
    };
    draw(editor(draft, attachments, remove, { send, cancel }));
  }

  // If another version has the draft's text, the edit arrived and only its response was lost.
  if (opened.get(draft)?.turnId === turnId || (draft.text && draft.text !== text)) showEditor();
  else showText();
  return node;
}

/** A form that changes `draft`, and adds to `remove` the ids of attachments that are taken off. */
function editor(draft, attachments, remove, { send, cancel }) {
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
    const kept = attachments.filter(({ id }) => !remove.includes(id));
    fill(files, ...[...kept, ...draft.files].map((file) => removableItem(file, () => takeOff(file))));
    fill(problem);
  }

  function add(more) {
    draft.change({ files: [...draft.files, ...more] });
    drawFiles();
  }

  function takeOff(file) {
    if (file instanceof File) draft.change({ files: draft.files.filter((other) => other !== file) });
    else remove.push(file.id);
    drawFiles();
    attach.focus();
  }

  async function submit() {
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
    if (event.key === "Escape") cancel();
    if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
    event.preventDefault();
    if (!event.repeat && again.checkVisibility({ visibilityProperty: true })) submit();
  };
  drawFiles();
  return form;
}
