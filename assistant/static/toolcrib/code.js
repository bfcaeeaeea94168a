// A block of code, with its language, a copy button and colours.

import { copyButton, el, fill } from "./dom.js";

// Some grammars are slower than linear on odd input, so longer code is left uncoloured.
const LONGEST_COLOURED = 10_000;
let highlighter; // Fetched when the first code is shown.

export function codeBlock(text, language) {
  const code = el("code", text);
  if (language && text.length <= LONGEST_COLOURED) colour(code, language);
  const copy = copyButton("Copy code", () => text.replace(/\n$/, ""));
  const caption = el("div.caption", el("span.clipped", language), copy);
  return el("div.code", caption, el("pre", { tabIndex: 0 }, code));
}

async function colour(code, language) {
  highlighter ??= import("./vendor/highlight.js").catch((error) => console.warn(error));
  const hljs = (await highlighter)?.default;
  if (!hljs?.getLanguage(language)) return;
  const { value } = hljs.highlight(code.textContent, { language, ignoreIllegals: true });
  fill(code, spansOf(el("template", { innerHTML: value }).content));
}

/** Copy only text and classes out of the highlighter's HTML, which stays in its inert template. */
function spansOf(parent) {
  const copy = el("span", { className: parent.className ?? "" });
  for (const node of parent.childNodes) copy.append(node.data ?? spansOf(node));
  return copy;
}
