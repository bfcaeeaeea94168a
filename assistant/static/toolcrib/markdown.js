// Answers, formatted by the server. Its sanitised HTML is the only markup that the page inserts.

import { json } from "./api.js";
import { copyButton, el, fill, sleep } from "./dom.js";

const MARKUP = /[\n*_`~|[\]<>#\\&]/;
const PAUSE_MS = 120;
// An open block is formatted again once it has grown by this share, so total work stays linear.
const GROWTH = 1 / 32;

const render = (texts) => json("POST", "/markdown/", { body: texts });

function nodesOf(html) {
  const { content } = el("template", { innerHTML: html });
  for (const pre of content.querySelectorAll("pre")) {
    const code = pre.firstChild;
    const language = el("span", code.className.replace("language-", ""));
    const copy = copyButton("Copy code", () => code.textContent.replace(/\n$/, ""));
    const frame = el("div.code", el("div.caption", language, copy));
    pre.replaceWith(frame);
    frame.append(pre);
  }
  for (const wide of content.querySelectorAll("pre, table")) wide.tabIndex = 0;
  for (const link of content.querySelectorAll("a[href]")) link.title = link.href;
  return content;
}

/** Format finished answers in as few requests as the server allows. */
export async function formatAll(answers) {
  if (!answers.length) return;
  try {
    const rendered = await render(answers.map((answer) => answer.text));
    rendered.forEach(({ settled, open }, at) => fill(answers[at].node, nodesOf(settled + open)));
  } catch (error) {
    if (error.status !== 413 || answers.length === 1) {
      for (const answer of answers) answer.showPlain(error);
      return;
    }
    const half = answers.length >> 1;
    await formatAll(answers.slice(0, half));
    await formatAll(answers.slice(half));
  }
}

export class Answer {
  node = el("div.prose", { dir: "auto" });
  #open = el("div.unsettled", el("p")); // Holds the blocks that further text may change.
  #rest = ""; // Their Markdown.
  #fresh = ""; // Text that the server has not seen.
  #held = false; // Whether some of that is kept back, since it would flash as raw markup.
  #ended = false;
  #busy = false;
  #plain = null;

  constructor(text = "") {
    this.text = text;
  }

  write(delta) {
    if (!this.text) this.node.append(this.#open);
    this.text += delta;
    this.#fresh += delta;
    if (this.#plain) return this.#plain.append(delta);
    this.#showAtOnce(delta);
    this.#format();
  }

  end() {
    this.#ended = true;
    this.#format();
  }

  showPlain(error) {
    this.#plain = el("p.plain", this.text);
    fill(this.node, this.#plain, el("p.muted", `Shown unformatted. ${error.message}`));
  }

  /** Ordinary words need no round trip. */
  #showAtOnce(text) {
    if (this.#held) return;
    let last = this.#open;
    while (last.lastElementChild?.matches(":not(a, em, strong, s, br, span, :not(pre) > code)")) {
      last = last.lastElementChild;
    }
    const end = last.matches("td, th, hr, .unsettled") ? 0 : text.search(MARKUP);
    this.#held = end >= 0;
    last.append(this.#held ? text.slice(0, end) : text);
  }

  get #due() {
    if (this.#plain || !this.#fresh.trim()) return false;
    if (this.#ended) return true;
    return this.#fresh.length > Math.max(this.#rest.length * GROWTH, this.#held ? 0 : 80);
  }

  async #format() {
    if (this.#busy) return;
    this.#busy = true;
    while (this.#due) {
      // Rendering drops trailing space, which the next word needs.
      const sent = this.#fresh.trimEnd();
      try {
        const [{ settled, open, rest }] = await render([this.#rest + sent]);
        this.#open.before(nodesOf(settled));
        fill(this.#open, nodesOf(open));
        this.#rest = rest;
        this.#fresh = this.#fresh.slice(sent.length);
        this.#held = false;
        this.#showAtOnce(this.#fresh);
      } catch (error) {
        this.showPlain(error);
      }
      if (!this.#ended) await sleep(PAUSE_MS);
    }
    this.#busy = false;
    if (this.#ended && this.#plain) formatAll([this]); // The server may be back.
  }
}
