// The message box: its text, its files, and sending or stopping.

import { $, el, fileLabel, fill, iconButton } from "./dom.js";

const LONGEST_DRAFT = 500_000; // Browsers store only a few megabytes.
const box = $("text");
const touchScreen = matchMedia("(pointer: coarse)");

/** A browser won't send a file that changed since it was picked, and blames the network. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`${file.name} has changed or can't be read. Remove it, then attach it again.`);
  }
}

export class Composer {
  #files = [];
  #draftKey;
  #sending = false;
  #running = false;

  /** `send({text, files})` rejects if the message was refused, and then nothing is cleared. */
  constructor({ send, stop }) {
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      if (!$("send").disabled) this.#submit(send);
    };
    $("stop").onclick = stop;
    box.oninput = () => this.#changed();
    box.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape" && this.#running) stop();
      if (event.key !== "Enter" || event.shiftKey || touchScreen.matches) return;
      event.preventDefault();
      $("composer").requestSubmit();
    };
    for (const button of document.querySelectorAll("[data-suggestion]")) {
      button.onclick = () => {
        const typed = box.value.trim();
        box.value = `${typed && `${box.value}\n`}${button.dataset.suggestion}`;
        this.#changed();
        if (typed) this.focus();
        else $("composer").requestSubmit();
      };
    }
    this.#acceptFiles();
  }

  /** Each conversation keeps its unsent text for as long as the tab is open. */
  switchTo(conversationId) {
    this.#draftKey = `draft:${$("app").dataset.user}:${conversationId ?? "new"}`;
    box.value = sessionStorage.getItem(this.#draftKey) ?? "";
    this.#changed();
    this.focus();
  }

  /** The text in the box now belongs to the conversation that has just begun. */
  moveTo(conversationId) {
    const typed = box.value;
    sessionStorage.removeItem(this.#draftKey);
    this.switchTo(conversationId);
    box.value = typed;
    this.#changed();
  }

  focus() {
    if (!touchScreen.matches) box.focus(); // There it would raise the keyboard over the answer.
  }

  set running(running) {
    const stopHadFocus = document.activeElement === $("stop");
    this.#running = $("send").hidden = running;
    $("stop").hidden = !running;
    if (stopHadFocus) this.focus();
    this.#changed();
  }

  async #submit(send) {
    const [text, files, key] = [box.value, this.#files, this.#draftKey];
    this.#sending = true;
    this.#changed();
    try {
      await send({ text, files });
      sessionStorage.removeItem(key);
      if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
      this.#setFiles(this.#files.filter((file) => !files.includes(file)));
      this.focus();
    } catch (error) {
      if (!error.status) await Promise.all(files.map(checkReadable));
      throw error;
    } finally {
      this.#sending = false;
      this.#changed();
    }
  }

  #changed() {
    const empty = !box.value.trim() && !this.#files.length;
    $("send").disabled = empty || this.#sending || this.#running;
    $("composer").ariaBusy = this.#sending;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
    sessionStorage.setItem(this.#draftKey, box.value.length > LONGEST_DRAFT ? "" : box.value);
  }

  #setFiles(files) {
    this.#files = files;
    const remove = (file) => () => {
      this.#setFiles(this.#files.filter((other) => other !== file));
      this.focus();
    };
    const chip = (file) =>
      el("li", ...fileLabel(file), iconButton("close", `Remove ${file.name}`, remove(file)));
    fill($("files"), ...files.map(chip));
    this.#changed();
  }

  #acceptFiles() {
    const add = (files) => this.#setFiles([...this.#files, ...files]);
    $("attach").onclick = () => $("picker").click();
    $("picker").onchange = () => {
      add($("picker").files);
      $("picker").value = "";
    };
    box.onpaste = (event) => {
      const { files, types } = event.clipboardData;
      // Office programs put a picture of copied text beside it. The text is what was meant.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      add(files);
    };
    document.ondragover =
      document.ondragleave =
      document.ondrop =
        (event) => {
          if (!event.dataTransfer.types.includes("Files")) return;
          event.preventDefault();
          $("chat").classList.toggle("dropping", event.type === "dragover");
          if (event.type === "drop") add(event.dataTransfer.files);
        };
  }
}
