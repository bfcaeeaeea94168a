// Reading a chart's block: a line such as "bar: Title", then CSV or the handle of a CSV file.
// What could be read in two ways is refused, with an error that says why.

const MOST_ROWS = 2000;
const MOST_SERIES = 12;
const MOST_SLICES = 24;
const NUMBER = /^([-+]?)[$€£]?((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)%?$/i;
const YEAR = /^(19|20)\d\d$/;

/** The chart's `type` and `title`, and the `data` that follows them. */
export function readHeading(block) {
  const [, type, title, data] = block.trim().match(/^(bar|line|pie)[ \t]*(?::(.*))?\n([^]*)/i) ?? [];
  if (!type) throw new Error('Its first line must be "bar", "line" or "pie", with a title after a colon.');
  return { type: type.toLowerCase(), title: title?.trim() ?? "", data: data.trim() };
}

/** The `header` and `rows` as they are written, and the `labels` and `series` to draw. */
export function readData(csv, type) {
  const rows = readCsv(csv);
  const width = rows[0]?.length;
  // A first row of numbers is data, unless they are years.
  const isData = rows[0]?.slice(1).every((cell) => NUMBER.test(cell)) && !rows[0].slice(1).every((cell) => YEAR.test(cell));
  const header = isData ? rows[0].map((_, at) => (at ? `Series ${at}` : "Label")) : rows.shift();
  if (!rows.length || width < 2) throw new Error("It needs a column of labels and a column of numbers.");
  if (rows.length > MOST_ROWS) throw new Error(`It has more than ${MOST_ROWS} rows.`);
  if (width - 1 > MOST_SERIES) throw new Error(`It has more than ${MOST_SERIES} columns of numbers.`);
  const uneven = rows.find((row) => row.length !== width);
  if (uneven) throw new Error(`The row “${uneven[0]}” should have ${width} cells, and has ${uneven.length}.`);
  const series = header.slice(1).map((name, at) => ({ name, values: rows.map((row) => valueOf(row[at + 1])) }));
  if (type === "pie" && (width > 2 || rows.length > MOST_SLICES || series[0].values.some((value) => value < 0))) {
    throw new Error(`A pie takes one column of up to ${MOST_SLICES} numbers, none of them negative.`);
  }
  return { header, rows, labels: rows.map(([label]) => label), series };
}

/** Null for an empty cell, which is a gap and not a zero. */
function valueOf(cell) {
  if (!cell) return null;
  const [, sign, digits] = cell.match(NUMBER) ?? [];
  const value = Number(`${sign}${digits}`);
  if (!Number.isFinite(value)) throw new Error(`“${cell}” is not a plain number.`);
  return value;
}

function readCsv(text) {
  const rows = [[]];
  for (const [, quoted, plain, end] of `${text}\n`.matchAll(/(?: *"((?:[^"]|"")*)" *\r?|([^,\n]*))(,|\n)/gy)) {
    rows.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).trim());
    if (end === "\n") rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}
