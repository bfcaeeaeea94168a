// Several calls as a table to tick. What they share is said once, and nothing is cut short.

import { visible } from "./arguments.js";
import { count, el } from "./dom.js";
import { describedFields, summaryOf } from "./effect.js";
import { fileItem } from "./files.js";

const MOST_COLUMNS = 3;
const NARROW = 16; // The characters that fit on a phone, beside the one column that wraps.
const LONG_DESCRIPTION = 300;
const LONG_TABLE = 20; // One with more rows opens at its summary.
// The ids that the user has unticked. Neither a redraw nor a reload may tick them back.
const unticked = new Set(JSON.parse(sessionStorage.getItem("unticked") ?? "[]"));

export const givenFiles = (call) =>
  el("ul.files", ...call.given_files.map((file) => fileItem(file, file.handle)));

/** What a call's tool says that it does, if the server sent that. */
export function toolDescription({ description }) {
  if (!description) return null;
  const text = el("p.muted.plain", visible(description));
  const isLong = description.length > LONG_DESCRIPTION;
  return isLong ? el("details.about", el("summary", "What this tool does"), text) : text;
}

/** A call's top-level fields as drawn, by name. Arguments that are no object count as one field. */
function fieldsByName(call) {
  const whole = describedFields(call, { withEarlier: true });
  const top = whole.querySelector(":scope > .object");
  const fields = top ? [...top.children] : [el("div.field", el("span.key", "arguments"), whole)];
  return new Map(fields.map((field) => [field.firstChild.innerHTML, field]));
}

/** The characters that a field needs, to show its name or its value on one line. */
function widthOf(field) {
  if (field?.lastChild.matches("div")) return Infinity; // A list or an object.
  return Math.max(0, ...[...(field?.children ?? [])].map((part) => part.textContent.length));
}

const listOf = (fields) => el("div.arguments", el("div.object", ...fields));

/** One tool's calls. `tick(call)` gives a row's checkbox. */
function toolTable(calls, tick, note) {
  const rows = calls.map(fieldsByName);
  const names = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  // Compared as drawn: parsed, two large numbers could be rounded to the same one.
  const isShared = (name) =>
    rows.length > 1 && new Set(rows.map((row) => row.get(name)?.outerHTML)).size === 1;
  const [shared, own] = [names.filter(isShared), names.filter((name) => !isShared(name))];
  const widths = own.map((name) => Math.max(...rows.map((row) => widthOf(row.get(name)))));
  const widest = widths.indexOf(Math.max(...widths));
  const others = widths.reduce((sum, width, at) => (at === widest ? sum : sum + width), 0);
  const inColumns = own.length && own.length <= MOST_COLUMNS && others <= NARROW;
  const sameFiles = new Set(calls.map((call) => String(call.given_files.map((f) => f.id)))).size === 1;

  const keyOf = (name) => rows.find((row) => row.has(name)).get(name).firstChild.cloneNode(true);
  const narrow = own.map((_, at) => (at === widest ? "" : ".narrow"));
  const headings = inColumns
    ? own.map((name, at) => el(`th${narrow[at]}`, { scope: "col" }, keyOf(name)))
    : [el("th", { scope: "col" }, rows.length > 1 ? "What differs" : "Arguments")];
  const cellsOf = (row) => {
    const value = (name) => row.get(name)?.lastChild ?? el("i.muted", "not given");
    if (inColumns) return own.map((name, at) => el(`td.arguments${narrow[at]}`, value(name)));
    const fields = own.map((name) => row.get(name)).filter(Boolean);
    return [el("td", fields.length ? listOf(fields) : sameFiles && el("i.muted", "Nothing more"))];
  };
  const body = calls.map((call, at) => {
    const cells = cellsOf(rows[at]);
    if (!sameFiles) cells.at(-1).append(givenFiles(call));
    return el("tr", el("td.tick", el("label", tick(call))), ...cells);
  });
  const head = el("tr", el("td.tick"), ...headings);
  return el(
    "section.tool-calls",
    el("h3", el("b.name", visible(calls[0].name)), el("span.muted", count(calls.length, "call"))),
    toolDescription(calls[0]),
    note(calls[0]),
    shared.length &&
      el("div.shared", el("p.muted", "In each call"), listOf(shared.map((name) => rows[0].get(name)))),
    sameFiles && givenFiles(calls[0]),
    el("table", el("thead", head), el("tbody", ...body)),
  );
}

/** Calls whose tools alternate, as one table, since they run in the order shown. */
function mixedTable(calls, tick, note) {
  const firsts = [...Map.groupBy(calls, (call) => call.name).values()].map(([first]) => first);
  const about = firsts.map((call) => [el("h3", el("b.name", visible(call.name))), toolDescription(call), note(call)]);
  const rows = calls.map((call) => {
    const what = el("td", el("b.name", visible(call.name)), describedFields(call, { withEarlier: true }), givenFiles(call));
    return el("tr", el("td.tick", el("label", tick(call))), what);
  });
  const head = el("tr", el("td.tick"), el("th", { scope: "col" }, "In this order"));
  return el("section.tool-calls", ...about.flat(), el("table", el("thead", head), el("tbody", ...rows)));
}

export class CallTable {
  #boxes = new Map();
  #all = el("input", { type: "checkbox" });
  #calls;
  #rows;

  /** `note(call)` may give a line to show under its tool's name. Ticking fires `change` on `node`. */
  constructor(calls, note, { isOpen }) {
    this.#calls = calls;
    let content;
    if (calls.length <= LONG_TABLE) content = this.#tables(note);
    else {
      this.#rows = el("details.about", { open: Boolean(isOpen) }, el("summary", `All ${count(calls.length, "call")}, in order`));
      const draw = () => this.#rows.open && !this.#boxes.size && this.#rows.append(...this.#tables(note));
      this.#rows.ontoggle = draw;
      draw();
      content = [summaryOf(calls), this.#rows];
    }
    this.node = el("div.call-table", ...content, el("label.all", this.#all, `All ${calls.length}`));
    this.node.onchange = ({ target }) => {
      for (const { id } of calls) {
        const box = this.#boxes.get(id) ?? {};
        if (target === this.#all) box.checked = target.checked;
        if (box.checked) unticked.delete(id);
        else unticked.add(id);
      }
      sessionStorage.setItem("unticked", JSON.stringify([...unticked].slice(-5000)));
      this.#showAll();
    };
    this.#showAll();
  }

  get isOpen() {
    return this.#rows?.open;
  }

  get ticked() {
    return this.#calls.filter((call) => !unticked.has(call.id));
  }

  #tables(note) {
    const calls = this.#calls;
    const tick = (call) => {
      const ariaLabel = `Call ${this.#boxes.size + 1}, to ${call.name}`;
      const box = el("input", { type: "checkbox", checked: !unticked.has(call.id), ariaLabel });
      this.#boxes.set(call.id, box);
      return box;
    };
    const byTool = [...Map.groupBy(calls, (call) => call.name).values()];
    const keepsOrder = byTool.flat().every((call, at) => call === calls[at]);
    return keepsOrder ? byTool.map((same) => toolTable(same, tick, note)) : [mixedTable(calls, tick, note)];
  }

  #showAll() {
    const { length } = this.ticked;
    this.#all.checked = length === this.#calls.length;
    this.#all.indeterminate = length > 0 && !this.#all.checked;
  }
}
