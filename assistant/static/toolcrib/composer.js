// The message box: its text, its files, and sending or stopping.

import { armLater } from "./clicks.js";
import { $, fill } from "./dom.js";
import { Draft } from "./draft.js";
import { acceptFiles, removableItem } from "./files.js";
import { clearProblem, report } from "./problem.js";

const box = $("text");
const touchScreen = matchMedia("(pointer: coarse)");

/** Esc stops the answer wherever the focus is, unless it closes or clears something there. */
function meansStop({ key, isComposing, defaultPrevented, target }) {
  if (key !== "Escape" || isComposing || defaultPrevented) return false;
  const isOtherField = target !== box && target.matches(":is(input, textarea):read-write");
  return !isOtherField && !document.querySelector("dialog[open], :popover-open");
}

export class Composer {
  #draft;
  #listed; // The files that are drawn.
  #running = false;

  /** `send(draft)` rejects if the message was refused, and the draft then keeps it. */
  constructor({ send, stop }) {
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      if (!$("send").disabled) this.#submit(send).catch(report);
    };
    $("stop").onclick = stop;
    addEventListener("keydown", (event) => meansStop(event) && stop());
    box.oninput = () => this.#edit({ text: box.value });
    box.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
      event.preventDefault();
      $("composer").requestSubmit();
    };
    $("suggestions").onclick = ({ target }) => {
      const suggestion = target.closest("button")?.dataset.suggestion;
      if (!suggestion) return;
      const typed = box.value.trim();
      this.#edit({ text: `${typed && `${box.value}\n`}${suggestion}` });
      if (typed) this.focus();
      else $("composer").requestSubmit();
    };
    this.#acceptFiles();
  }

  switchTo(conversationId) {
    this.#draft = Draft.of(conversationId);
    this.draw();
    this.focus();
  }

  /** What is left in the box now belongs to the conversation that has just begun. */
  moveTo(conversationId) {
    const { text, files } = this.#draft;
    Draft.of(conversationId).change({ text, files });
    this.#draft.clear();
    this.switchTo(conversationId);
  }

  /** The conversation is gone. Its text is added to the new chat's, but no file follows. */
  rescueText() {
    const next = Draft.of();
    next.change({ text: [next.text, this.#draft.text].filter(Boolean).join("\n") });
    this.#draft.clear();
  }

  focus() {
    if (!touchScreen.matches) box.focus(); // There it would raise the keyboard over the answer.
  }

  /** Send and Stop take each other's place. */
  set running(running) {
    const stopHadFocus = document.activeElement === $("stop");
    if (running !== this.#running) armLater($(running ? "stop" : "send"));
    this.#running = $("send").hidden = running;
    $("stop").hidden = !running;
    if (stopHadFocus) this.focus();
    this.draw();
  }

  async #submit(send) {
    const sent = send(this.#draft);
    this.draw();
    await sent;
    this.focus();
  }

  #edit(changes) {
    this.#draft.change(changes);
    this.#edited();
  }

  #edited() {
    clearProblem("draft", "unconfirmed");
    this.draw();
  }

  draw() {
    const { text, files, sending } = this.#draft;
    if (box.value !== text) box.value = text;
    if (files !== this.#listed) fill($("files"), ...files.map((file) => this.#chip(file)));
    this.#listed = files;
    $("send").disabled = (!text.trim() && !files.length) || sending || this.#running;
    $("composer").ariaBusy = $("files").inert = sending;
    $("uploading").textContent = sending && files.length ? "Uploading…" : "";
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }

  #chip(file) {
    const remove = () => {
      this.#draft.detach(file);
      this.#edited();
      this.focus();
    };
    return removableItem(file, remove);
  }

  #acceptFiles() {
    const add = (files) => {
      this.#draft.attach(files);
      this.#edited();
    };
    $("attach").onclick = () => $("picker").click();
    acceptFiles($("picker"), box, add);
    document.ondragover =
      document.ondragleave =
      document.ondrop =
        (event) => {
          if (!event.dataTransfer.types.includes("Files")) return;
          event.preventDefault();
          $("chat").classList.toggle("dropping", event.type === "dragover");
          if (event.type === "drop" && !event.target.closest?.(".editor")) add(event.dataTransfer.files);
        };
  }
}
