// The text of one reply, formatted while it arrives.

import { el, fill, number } from "./dom.js";
import { format } from "./markdown.js";

const LONGEST_FORMATTED = 300_000;
const SHORTEST_PAUSE_MS = 30;
// A long block is redrawn less often, so that the page stays responsive however long it grows.
const CHARACTERS_PER_PAUSE_MS = 50;

export class Answer {
  text = "";
  #open = el("div.unsettled"); // Holds the blocks that further text may change.
  node = el("div.prose", { dir: "auto" }, this.#open);
  #rest = ""; // Their Markdown.
  #fresh = ""; // Text that is not drawn yet.
  #files;
  #plain;
  #pause;

  /** `files` has the conversation's by handle. */
  constructor(text = "", files = new Map()) {
    this.#files = files;
    this.write(text);
  }

  write(delta) {
    this.text += delta;
    this.#fresh += delta;
    if (!this.#pause) this.#draw();
  }

  end() {
    clearTimeout(this.#pause);
    this.#draw();
  }

  #draw() {
    this.#pause = undefined;
    if (!this.#fresh) return;
    if (this.text.length > LONGEST_FORMATTED) this.#drawPlain();
    else this.#drawFormatted();
    this.#fresh = "";
    const pause = Math.max(SHORTEST_PAUSE_MS, this.#rest.length / CHARACTERS_PER_PAUSE_MS);
    this.#pause = setTimeout(() => this.#draw(), pause);
  }

  #drawFormatted() {
    const { settled, open, rest } = format(this.#rest + this.#fresh, this.#files, this.#open);
    this.#open.before(settled);
    fill(this.#open, open);
    this.#rest = rest;
  }

  #drawPlain() {
    if (this.#plain) return this.#plain.append(this.#fresh);
    this.#plain = el("p.plain", this.text);
    const why = `Shown unformatted, as it is over ${number(LONGEST_FORMATTED)} characters long.`;
    fill(this.node, this.#plain, el("p.muted", why));
  }
}
