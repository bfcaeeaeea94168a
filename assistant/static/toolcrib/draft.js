// What is typed and attached in a conversation, until the server is known to have it.

import { $ } from "./dom.js";
import { newKey } from "./stream.js";

const LONGEST_STORED = 500_000; // Browsers store only a few megabytes.
const drafts = new Map();

/** A browser won't send a file that changed since it was picked, and blames the network. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`${file.name} has changed or can't be read. Remove it, then attach it again.`);
  }
}

export class Draft {
  files = [];
  sending = false;
  #name;
  #attempt; // The last message posted, while nothing says that it arrived.

  /** That of a conversation, of the one not yet begun, or of an edit. Its text outlasts a reload. */
  static of(place) {
    const name = `unsent:${$("app").dataset.user}:${place ?? "new"}`;
    if (!drafts.has(name)) drafts.set(name, new Draft(name));
    return drafts.get(name);
  }

  constructor(name) {
    const { text = "", attempt } = JSON.parse(sessionStorage.getItem(name)) ?? {};
    [this.#name, this.text, this.#attempt] = [name, text, attempt];
  }

  change({ text = this.text, files = this.files }) {
    [this.text, this.files] = [text, files];
    const stored = JSON.stringify({ text, attempt: this.#attempt });
    if (!text || stored.length > LONGEST_STORED) sessionStorage.removeItem(this.#name);
    else sessionStorage.setItem(this.#name, stored);
  }

  /** Hand the message to `post`. Sent again unchanged, it has the same idempotency key. */
  async send(post, lastTurnId) {
    const { text, files } = this;
    const fileList = files.map((file) => `${file.name} ${file.size} ${file.lastModified}`).join();
    const repeated = this.#attempt?.text === text && this.#attempt.fileList === fileList;
    if (!repeated) this.#attempt = { key: newKey(), text, fileList, lastTurnId };
    this.change({});
    this.sending = true;
    try {
      await Promise.all(files.map(checkReadable));
      await post({ text, files, key: this.#attempt.key, repeated });
      this.#remove(text, files);
    } finally {
      this.sending = false;
    }
  }

  /** Drop a message whose response was lost, if the stored conversation shows that it arrived. */
  reconcile({ turns, messages }) {
    if (!this.#attempt || this.sending) return;
    const { text, lastTurnId } = this.#attempt;
    const at = turns.findIndex((turn) => turn.id === lastTurnId);
    const since = new Set(at < 0 ? [] : turns.slice(at + 1).map((turn) => turn.id));
    const sent = messages.find((m) => m.role === "user" && since.has(m.turn) && m.text === text);
    if (!sent) return;
    const arrived = (file) => sent.attachments.some(({ size }) => size === file.size);
    this.#remove(text, this.files.filter(arrived));
  }

  /** What was added while the message was on its way stays. */
  #remove(text, files) {
    this.#attempt = undefined;
    this.change({
      text: this.text.startsWith(text) ? this.text.slice(text.length) : this.text,
      files: this.files.filter((file) => !files.includes(file)),
    });
  }
}

addEventListener("beforeunload", (event) => {
  const uploading = (draft) => draft.sending && draft.files.length;
  if ([...drafts.values()].some(uploading)) event.preventDefault();
});
