// A model's Markdown as elements that can run nothing and load nothing.
// They are built from the parser's tokens, so no text of the model's is ever read as HTML.

import { codeBlock } from "./code.js";
import { el } from "./dom.js";
import markdownit from "./vendor/markdown-it.js";

const TAGS = /^(p|h[1-6]|blockquote|ul|ol|li|table|thead|tbody|tr|th|td|em|strong|s|br|hr)$/;
const ADDRESS = /^(https?:\/\/|mailto:)/i;

const parser = markdownit({ html: false, linkify: true, maxNesting: 40 });
// Without link definitions no block depends on another, and no text is hidden from the reader.
parser.disable("reference");
parser.linkify.set({ fuzzyLink: false }); // setup.py is no address.

/**
 * Format an answer, or what is left of one that is still being written. Gives `settled`, the blocks
 * that no further text can change; `open`, the others; and `rest`, the Markdown behind those.
 */
export function format(text) {
  const lines = text.split(/\r\n?|\n/);
  // Short rows are padded to their table's width, so a little text could make a great many cells.
  const tokens = parser.parse(text, { tableCellBudget: text.length });
  // A block ends the one before it only once its first line is whole: "2" may become "2.".
  const begun = (token) => token.level === 0 && token.map && token.map[0] < lines.length - 1;
  const cut = Math.max(tokens.findLastIndex(begun), 0);
  return {
    settled: build(tokens.slice(0, cut)),
    open: build(tokens.slice(cut)),
    rest: cut ? lines.slice(tokens[cut].map[0]).join("\n") : text,
  };
}

function build(tokens) {
  const parents = [new DocumentFragment()];
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting < 0) {
      parents.pop();
      continue;
    }
    const node = nodeOf(token);
    parents.at(-1).append(node);
    if (token.nesting > 0) parents.push(node);
  }
  return parents[0];
}

function nodeOf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children);
    case "fence":
    case "code_block":
      return codeBlock(token.content, token.info.trim().split(/\s/)[0]);
    case "code_inline":
      return el("code", token.content);
    case "link_open":
      return link(token.attrGet("href"));
    case "image": // Loading it would hand its address, and whatever was put in that, to a stranger.
      return link(token.attrGet("src"), `Image: ${token.content || token.attrGet("src")}`);
    case "ordered_list_open":
      return el("ol", { start: token.attrGet("start") ?? 1 });
    case "table_open":
      return el("table", { tabIndex: 0 });
    case "th_open":
    case "td_open":
      return el(token.tag + (token.attrGet("style")?.replace("text-align:", ".") ?? ""));
    default:
      if (TAGS.test(token.tag)) return el(token.tag);
      return token.nesting ? el("span") : token.content;
  }
}

function link(href, label) {
  if (!ADDRESS.test(href)) return el("span", label);
  const away = { target: "_blank", rel: "noopener noreferrer nofollow" };
  return el("a", { href, title: href, ...away }, label);
}
