// A model's Markdown as elements that can run nothing, and load only its conversation's files.
// They are built from the parser's tokens, so no text of the model's is ever read as HTML.

import { chartBlock } from "./chart.js";
import { codeBlock } from "./code.js";
import { el } from "./dom.js";
import { fileLink, filePicture, isHandle } from "./files.js";
import { copyTableButton } from "./tables.js";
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
 *
 * `files` has the conversation's by handle. Pictures and charts in `earlier`, the last `open`
 * blocks, are moved into the new ones, so that they don't flicker or load again.
 */
export function format(text, files, earlier) {
  const spare = Map.groupBy(earlier.querySelectorAll("[data-source]"), (node) => node.dataset.source);
  const reuse = (source, make) => {
    const node = spare.get(source)?.shift() ?? make();
    node.dataset.source = source;
    return node;
  };
  const lines = text.split(/\r\n?|\n/);
  // Short rows are padded to their table's width, so a little text could make a great many cells.
  const tokens = parser.parse(text, { tableCellBudget: text.length });
  // A block ends the one before it only once its first line is whole: "2" may become "2.".
  const begun = (token) => token.level === 0 && token.map && token.map[0] < lines.length - 1;
  const cut = Math.max(tokens.findLastIndex(begun), 0);
  return {
    settled: build(tokens.slice(0, cut), { files, reuse }),
    open: build(tokens.slice(cut), { files, reuse }),
    rest: cut ? lines.slice(tokens[cut].map[0]).join("\n") : text,
  };
}

function build(tokens, context) {
  const parents = [new DocumentFragment()];
  for (const token of tokens) {
    if (token.hidden) continue;
    if (token.nesting < 0) {
      parents.pop();
      continue;
    }
    const node = nodeOf(token, context);
    parents.at(-1).append(token.type === "table_open" ? el("div.table", node, copyTableButton(node)) : node);
    if (token.nesting > 0) parents.push(node);
  }
  return parents[0];
}

function nodeOf(token, context) {
  const { files, reuse } = context;
  switch (token.type) {
    case "inline":
      return build(token.children, context);
    case "fence":
    case "code_block": {
      const language = token.info.trim().split(/\s/)[0];
      if (language !== "chart" || !isClosed(token)) return codeBlock(token.content, language);
      return reuse(token.content, () => chartBlock(token.content, files));
    }
    case "code_inline":
      return el("code", token.content);
    case "link_open":
      return link(token.attrGet("href"), files);
    case "image": {
      const [src, alt] = [token.attrGet("src"), token.content];
      if (files.has(src)) return reuse(`![${alt}](${src})`, () => filePicture(files.get(src), alt));
      // Loading it would hand its address, and whatever was put in that, to a stranger.
      return link(src, files, `Image: ${alt || src}`);
    }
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

/** Whether a fence has its closing line. Until then, its last number may be only half written. */
const isClosed = ({ map: [first, end], content }) => content.endsWith("\n") && end - first > content.split("\n").length;

function link(href, files, label) {
  if (files.has(href)) return fileLink(files.get(href));
  if (isHandle(href)) return el("span.no-file", label);
  if (!ADDRESS.test(href)) return el("span", label);
  const away = { target: "_blank", rel: "noopener noreferrer nofollow" };
  return el("a", { href, title: href, ...away }, label);
}
