// A message or an edit that the server is not yet known to have. All of it outlasts a reload.

import { json } from "./api.js";
import { $ } from "./dom.js";
import { newKey } from "./stream.js";
import { filesToSend, forgetFile, keepFile } from "./unsent-files.js";

const PREFIX = `unsent:${$("app").dataset.user}:`;
const LONGEST_STORED = 1_000_000; // Browsers store only a few megabytes.
const ALREADY_SENT = "Your earlier message had reached the server after all, so nothing more was sent.";
const drafts = new Map();

export class Draft {
  text = "";
  files = [];
  remove = []; // In an edit: the ids of the message's files that are left out.
  isEditing = false;
  attempt; // What was last posted, with its idempotency key, while nothing says that it arrived.
  sending = false;
  #place;

  /** Told `(draft, conversationId)` when a message whose response was lost turns out to have arrived. */
  static onArrival = () => {};

  /** The draft of a conversation, of the one not yet begun, or of an edit. */
  static of(place = "new") {
    if (!drafts.has(place)) drafts.set(place, new Draft(place));
    return drafts.get(place);
  }

  /** Ask the server about each message whose response was lost, and drop those that it has. */
  static async settle() {
    for (const draft of drafts.values()) if (!draft.sending) await draft.#hasArrived();
  }

  constructor(place) {
    this.#place = place;
    Object.assign(this, JSON.parse(sessionStorage.getItem(PREFIX + place)));
  }

  get isEmpty() {
    return !this.text && !this.files.length && !this.isEditing;
  }

  change(changes) {
    const earlier = this.files;
    Object.assign(this, changes);
    const isHeld = (file) => [...drafts.values()].some(({ files }) => files.includes(file));
    for (const file of earlier) if (!isHeld(file)) forgetFile(file);
    const stored = JSON.stringify({ ...this, sending: false });
    if (this.isEmpty || stored.length > LONGEST_STORED) sessionStorage.removeItem(PREFIX + this.#place);
    else sessionStorage.setItem(PREFIX + this.#place, stored);
  }

  attach(files) {
    this.change({ files: [...this.files, ...Array.from(files, keepFile)] });
  }

  detach(file) {
    this.change({ files: this.files.filter((other) => other !== file) });
  }

  clear() {
    this.change({ text: "", files: [], remove: [], isEditing: false, attempt: undefined });
  }

  /** Hand the message to `post`. Sent again unchanged, it has the same idempotency key. */
  async send(post) {
    const { text, files, remove } = this;
    const ids = files.map(({ id }) => id);
    this.sending = true;
    try {
      if (await this.#hasArrived()) throw Object.assign(new Error(ALREADY_SENT), { status: 409 });
      const contents = await filesToSend(files);
      const repeated = this.attempt?.text === text && String(this.attempt.ids) === String(ids);
      if (!repeated) this.change({ attempt: { key: newKey(), text, ids } });
      await post({ text, files: contents, remove, key: this.attempt.key, repeated });
      this.#dropSent();
    } finally {
      this.sending = false;
    }
  }

  async #hasArrived() {
    const { attempt } = this;
    if (!attempt) return false;
    const [turn] = (await json("GET", `/api/turns/?key=${attempt.key}`)).results;
    if (turn && attempt === this.attempt) {
      this.#dropSent();
      Draft.onArrival(this, turn.conversation);
    }
    return Boolean(turn);
  }

  /** What was added since the message was posted stays. */
  #dropSent() {
    if (!this.attempt) return;
    const { text, ids = [] } = this.attempt;
    const rest = this.text.startsWith(text) ? this.text.slice(text.length) : this.text;
    const files = this.files.filter(({ id }) => !ids.includes(id));
    if (!this.isEditing) this.change({ text: rest, files, attempt: undefined });
    else if (rest || files.length) this.change({ files, attempt: undefined });
    else this.clear();
  }
}

for (const name of Object.keys(sessionStorage)) {
  if (name.startsWith(PREFIX)) Draft.of(name.slice(PREFIX.length));
}

addEventListener("beforeunload", (event) => {
  const wouldBeLost = ([place, draft]) =>
    (draft.sending && draft.files.length) || !(draft.isEmpty || sessionStorage.getItem(PREFIX + place));
  if ([...drafts].some(wouldBeLost)) event.preventDefault();
});
