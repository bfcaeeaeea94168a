// A call's arguments as fields, drawn while they arrive. Each character is read once.
// Numbers stay the text that they were written as: JSON.parse would round big ones.

import { el, fill } from "./dom.js";

// The last three are symbols by category, and are drawn blank.
const BLANK = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC\u{1D159}]/u;
// Blank characters that are doing their everyday job: white space, and shaping one emoji.
const ORDINARY = [
  /[ \t\n]|\r\n/u,
  /(?<=\p{Extended_Pictographic})[\uFE0E\uFE0F]/u,
  /(?<=[\d#*])\uFE0F\u20E3/u,
  /(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\uFE0F?)\u200D\p{Extended_Pictographic}/u,
].map((pattern) => pattern.source);
const INVISIBLE = new RegExp(`((?:(?!${ORDINARY.join("|")})${BLANK.source})+)`, "gu");
// An ending whose meaning depends on what follows: half a surrogate pair, or part of an emoji.
const UNDECIDED = /[\p{Cs}\p{Extended_Pictographic}\p{Emoji_Modifier}\uFE0F\u200D\r]{0,16}$/u;
const SPACE = /[ \t\r\n]*/y;
const WORD = /[\w.+-]*/y;
const LITERAL = /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;
const WHOLE_CHARACTERS = /(?:[^"\\\0-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*/y;
const HALF_ESCAPE = /^(\\(u[\da-fA-F]{0,3})?)?$/;
const DEEPEST = 64;

const hex = (code) => code.toString(16).toUpperCase().padStart(4, "0");

/** Text in which every character that would not show is named instead. */
export function visible(text) {
  const fragment = new DocumentFragment();
  text.split(INVISIBLE).forEach((part, index) => {
    const names = () => Array.from(part, (one) => `U+${hex(one.codePointAt(0))}`).join(" ");
    if (part) fragment.append(index % 2 ? el("mark", { title: "Invisible" }, names()) : part);
  });
  return fragment;
}

/** The same JSON with those characters escaped, for editing. */
export function escapeInvisible(jsonText) {
  const escape = (unit) => `\\u${hex(unit.charCodeAt(0))}`;
  return jsonText.replace(INVISIBLE, (run) => run.split("").map(escape).join(""));
}

export class Arguments {
  node = el("div.arguments");
  #text = "";
  #unread = "";
  #at = 0;
  #reader = this.#whole();

  write(delta) {
    this.#text += delta;
    if (!this.#reader) return this.node.firstChild.append(visible(delta));
    this.#unread = this.#unread.slice(this.#at) + delta;
    this.#at = 0;
    try {
      this.#reader.next();
    } catch {
      this.#reader = null;
      fill(this.node, el("div.plain", visible(this.#text)));
    }
  }

  // The readers below yield when they run out of text, and throw on what cannot become JSON.

  *#whole() {
    yield* this.#value(this.node, 0);
    yield* this.#peek();
    throw new SyntaxError("Text follows the arguments.");
  }

  #take(pattern) {
    pattern.lastIndex = this.#at;
    const [taken] = pattern.exec(this.#unread);
    this.#at += taken.length;
    return taken;
  }

  *#peek() {
    while ((this.#take(SPACE), this.#at === this.#unread.length)) yield;
    return this.#unread[this.#at];
  }

  *#expect(allowed) {
    const next = yield* this.#peek();
    if (!allowed.includes(next)) throw new SyntaxError(`Expected one of ${allowed}`);
    this.#at++;
    return next;
  }

  *#value(parent, depth) {
    if (depth > DEEPEST) throw new SyntaxError("Too deep to draw.");
    const first = yield* this.#peek();
    const kind = { "{": "div.object", "[": "div.array", '"': "span.string" }[first];
    const node = parent.appendChild(el(`${kind ?? "span.literal"}.open`));
    if (first === '"') yield* this.#string(node);
    else if (kind) yield* this.#members(node, first === "{" ? "}" : "]", depth);
    else yield* this.#literal(node);
    node.classList.remove("open");
  }

  *#members(node, closer, depth) {
    this.#at++;
    if ((yield* this.#peek()) === closer) return this.#at++;
    do {
      const row = node.appendChild(el("div.field"));
      if (closer === "}") {
        const key = row.appendChild(el("span.key.open"));
        yield* this.#string(key);
        key.classList.remove("open");
        yield* this.#expect(":");
      }
      yield* this.#value(row, depth + 1);
    } while ((yield* this.#expect(`,${closer}`)) === ",");
  }

  *#string(node) {
    yield* this.#expect('"');
    for (let half = ""; ; yield) {
      const text = half + JSON.parse(`"${this.#take(WHOLE_CHARACTERS)}"`);
      const closed = this.#unread[this.#at] === '"';
      half = closed ? "" : text.match(UNDECIDED)[0];
      node.append(visible(text.slice(0, text.length - half.length)));
      if (closed) return this.#at++;
      if (!HALF_ESCAPE.test(this.#unread.slice(this.#at))) throw new SyntaxError("Bad string.");
    }
  }

  /** Open until something else follows it: 1 may become 150. */
  *#literal(node) {
    while ((node.append(this.#take(WORD)), this.#at === this.#unread.length)) yield;
    if (!LITERAL.test(node.textContent)) throw new SyntaxError("Bad value.");
  }
}

/** Whole arguments, drawn at once. */
export function argumentFields(text) {
  const fields = new Arguments();
  fields.write(text);
  return fields.node;
}
