// Copying a table so that a spreadsheet takes its numbers as numbers and its text as text.

import { copyButton } from "./dom.js";

// No leading zero and at most 15 digits, since a spreadsheet would drop the others.
const NUMBER = /^(?!(\D*\d){16})[-+]?[$€£]?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?%?$/;
const PHONE = /^\+\d{7,}$/;
const DATE = /^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$/;
const FORMULA = /^[=+\-@]./;
// Each program's own way to say that a cell is text: Excel's, then LibreOffice's.
const AS_TEXT = String.raw` style="mso-number-format:'\@'" sdnum="1033;0;@"`;

export function copyTableButton(table) {
  return copyButton("Copy table", () => {
    const rows = Array.from(table.rows, (row) => Array.from(row.cells, cellOf));
    const html = rows.map((row) => `<tr>${row.map(asHtml).join("")}</tr>`).join("");
    return {
      "text/plain": rows.map((row) => row.map(asField).join("\t")).join("\n"),
      "text/html": `<meta charset="utf-8"><table>${html}</table>`,
    };
  });
}

/** Text that could be run as a formula gets an apostrophe, which every spreadsheet heeds. */
function cellOf({ localName: tag, textContent }) {
  const text = textContent.replace(/\s+/g, " ").trim();
  const isText = !(NUMBER.test(text) || DATE.test(text)) || PHONE.test(text);
  return { tag, isText, text: isText && FORMULA.test(text) ? `'${text}` : text };
}

const asField = ({ text }) => (text.includes('"') ? `"${text.replaceAll('"', '""')}"` : text);

function asHtml({ tag, isText, text }) {
  return `<${tag}${isText ? AS_TEXT : ""}>${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</${tag}>`;
}
