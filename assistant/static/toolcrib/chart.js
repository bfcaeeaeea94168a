// A chart in an answer: its picture, the numbers behind it, and saving it.

import { readData, readHeading } from "./chart-data.js";
import { codeBlock } from "./code.js";
import { $, el, fill, iconButton } from "./dom.js";
import { contentsOf, isHandle } from "./files.js";
import { copyTableButton } from "./tables.js";

const LARGEST_FILE = 500_000;
const PICTURE = { width: 960, height: 540 };
const CHARACTER_WIDTH = 7; // In pixels, about.
const MARKERS = ["circle", "rect", "triangle", "rectRot"]; // Lines differ in more than colour.
const COLOURS = 8; // How many `--series-N` the style sheet has.
const drawn = new Map(); // By Chart.js's chart: what it shows.
let library; // Fetched when the first chart comes into view.

/** The figure for a closed `chart` block. If it can't be drawn, the block's text and the reason. */
export function chartBlock(block, files) {
  const node = el("div");
  build(block, files).then(
    (figure) => fill(node, figure),
    ({ message }) => fill(node, codeBlock(block, "chart"), el("p.muted", `This chart can't be drawn. ${message}`)),
  );
  return node;
}

async function build(block, files) {
  const { type, title, data } = readHeading(block);
  if (isHandle(data) && !files.has(data)) throw new Error(`This conversation has no ${data}.`);
  const csv = isHandle(data) ? await (await contentsOf(files.get(data), LARGEST_FILE)).text() : data;
  const chart = { type, title, ...readData(csv, type) };
  const ariaLabel = `A ${type} chart${title && ` of ${title}`}. Its numbers follow.`;
  const canvas = el("canvas", { role: "img", ariaLabel });
  const plot = el("div.plot", canvas);
  const layout = layoutOf(chart, $("turns").clientWidth);
  plot.style.height = `${layout.height}px`;
  const table = tableOf(chart);
  const numbers = el("details", el("summary", "Numbers"), table);
  const save = iconButton("save", "Save as picture", () => savePicture(chart, plot));
  whenInView(plot, () =>
    draw(canvas, chart, layout).catch(() => {
      numbers.open = true;
      plot.replaceWith(el("p.muted", "The chart could not be loaded. Reload the page to try again."));
    }),
  );
  const caption = el("figcaption", el("b", { dir: "auto" }, title), copyTableButton(table), save);
  return el("figure.chart", caption, plot, numbers);
}

function tableOf({ header, rows }) {
  const heading = (text, at) => el(at ? "th.right" : "th", { scope: "col" }, text);
  const row = ([label, ...cells]) => el("tr", el("th", { scope: "row" }, label), ...cells.map((cell) => el("td.right", cell)));
  return el("table", { tabIndex: 0 }, el("thead", el("tr", ...header.map(heading))), el("tbody", ...rows.map(row)));
}

function whenInView(node, action) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    action();
  });
  observer.observe(node);
}

/** Bars lie on their side where their labels would not fit under them, unless there are very many. */
function layoutOf({ type, labels, series }, width) {
  const longest = Math.max(...labels.map((label) => label.length));
  const isCrowded = longest * CHARACTER_WIDTH > (width - 80) / labels.length;
  const sideways = type === "bar" && isCrowded && labels.length <= 40;
  const legend = type === "pie" ? Math.ceil((labels.length * (longest + 12) * CHARACTER_WIDTH) / width) * 22 : 0;
  return { sideways, height: sideways ? 90 + labels.length * (14 + 10 * series.length) : 280 + Math.min(legend, 280) };
}

async function loadLibrary() {
  await (library ??= import("./vendor/chart.js"));
  return window.Chart;
}

async function draw(canvas, chart, layout) {
  const Chart = await loadLibrary();
  for (const old of drawn.keys()) if (!old.canvas.isConnected && drawn.delete(old)) old.destroy();
  const configure = () => configOf(chart, layout, themeAt(canvas.parentNode));
  drawn.set(new Chart(canvas, configure()), configure);
}

function recolour() {
  for (const [chart, configure] of drawn) {
    if (!chart.canvas.isConnected) continue;
    const { data, options } = configure();
    Object.assign(chart, { data, options }).update();
  }
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolour);
new MutationObserver(recolour).observe(document.documentElement, { attributeFilter: ["data-theme"] });

/** The style sheet's colours and font, which a canvas can't read by itself. */
function themeAt(node, colorScheme = "") {
  const probe = node.appendChild(el("span"));
  const colour = (name) => {
    Object.assign(probe.style, { colorScheme, color: `var(--${name})` });
    return getComputedStyle(probe).color;
  };
  const [text, muted, line, page] = ["text", "muted", "line", "page"].map(colour);
  const series = Array.from({ length: COLOURS }, (_, at) => colour(`series-${at + 1}`));
  const font = { family: getComputedStyle(probe).fontFamily };
  probe.remove();
  // Once all are used, they come round again fainter.
  const colourAt = (at) => series[at % COLOURS].replace(")", `, ${0.6 ** Math.floor(at / COLOURS)})`);
  return { text, muted, line, page, font, colourAt };
}

function configOf({ type, header, labels, series }, { sideways }, theme) {
  const { text, muted, line, page, font, colourAt } = theme;
  const isPie = type === "pie";
  const datasets = series.map(({ name, values }, at) => ({
    label: name,
    data: values,
    backgroundColor: isPie ? values.map((_, slice) => colourAt(slice)) : colourAt(at),
    borderColor: isPie ? page : colourAt(at),
    pointStyle: type === "line" ? MARKERS[at % MARKERS.length] : "rect",
    pointRadius: labels.length > 60 ? 1 : 3.5,
    borderWidth: type === "bar" ? 0 : 2,
    maxBarThickness: 56,
  }));
  const axis = (more, ticks) => ({ border: { color: line }, ticks: { color: muted, font, ...ticks }, ...more });
  const title = { display: series.length === 1, text: header[1], color: muted, font };
  const areWhole = series.every(({ values }) => values.every((value) => Number.isInteger(value ?? 0)));
  const scales = {
    [sideways ? "y" : "x"]: axis({ type: "category", grid: { display: false } }, { autoSkip: !sideways, callback: labelTick }),
    [sideways ? "x" : "y"]: axis({ type: "linear", grid: { color: line }, title }, areWhole && { precision: 0 }),
  };
  const legend = { display: isPie || series.length > 1, position: "bottom", labels: { color: text, font, usePointStyle: true } };
  const options = {
    animation: false,
    maintainAspectRatio: false,
    locale: "en",
    indexAxis: sideways ? "y" : "x",
    interaction: isPie ? {} : { mode: "index", axis: sideways ? "y" : "x", intersect: false },
    scales: isPie ? {} : scales,
    plugins: { legend },
  };
  return { type, data: { labels: isPie ? withShares(labels, series[0].values) : labels, datasets }, options };
}

/** A label on its axis, shortened to what fits. Chart.js calls it with the axis as `this`. */
function labelTick(at) {
  const characters = [...this.getLabelForValue(at)];
  const room = Math.max(Math.floor((0.4 * this.chart.width) / CHARACTER_WIDTH), 10);
  return characters.length > room ? `${characters.slice(0, room - 1).join("")}…` : characters.join("");
}

function withShares(labels, values) {
  const total = values.reduce((sum, value) => sum + value, 0) || 1;
  const share = (value) => (value / total).toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
  return labels.map((label, at) => `${label} (${share(values[at])})`);
}

/** Download it as a PNG with its title: light, and the same size whatever the screen's. */
async function savePicture(chart, plot) {
  const Chart = await loadLibrary();
  const [theme, layout] = [themeAt(plot, "light"), layoutOf(chart, PICTURE.width)];
  const config = configOf(chart, layout, theme);
  Object.assign(config.options, { responsive: false, devicePixelRatio: 2, layout: { padding: 24 } });
  const font = { ...theme.font, size: 18, weight: 600 };
  config.options.plugins.title = { display: Boolean(chart.title), text: chart.title, color: theme.text, font };
  const beforeDraw = ({ ctx, width, height }) => Object.assign(ctx, { fillStyle: theme.page }).fillRect(0, 0, width, height);
  const canvas = el("canvas", { width: PICTURE.width, height: Math.max(PICTURE.height, layout.height) });
  const picture = new Chart(canvas, { ...config, plugins: [{ beforeDraw }] });
  el("a", { href: picture.toBase64Image(), download: `${chart.title || "chart"}.png` }).click();
  picture.destroy();
}
