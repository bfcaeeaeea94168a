// Small helpers. Strings given to them always become text, never markup.

export const $ = (id) => document.getElementById(id);

/** el("p.note.error", {role: "alert"}, ...children). False and null children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter(Boolean));
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.ariaHidden = "true";
  svg.appendChild(make("use")).setAttribute("href", `#i-${name}`);
  return svg;
}

export function iconButton(name, label, onclick) {
  return el("button.icon", { type: "button", ariaLabel: label, title: label, onclick }, icon(name));
}

/** `content()` gives the text to copy, or its forms by media type. */
export function copyButton(label, content) {
  const button = iconButton("copy", label, async () => {
    const forms = content();
    if (typeof forms !== "string") copyForms(forms);
    else if (navigator.clipboard) await navigator.clipboard.writeText(forms);
    else copyForms({ "text/plain": forms }); // Over plain HTTP.
    announce("Copied.");
    fill(button, icon("check"));
    setTimeout(() => fill(button, icon("copy")), 1500);
  });
  return button;
}

/** `clipboard.write` would parse the HTML, whose styles then breach the page's security policy. */
function copyForms(forms) {
  document.oncopy = (event) => {
    event.preventDefault();
    for (const [type, text] of Object.entries(forms)) event.clipboardData.setData(type, text);
  };
  const isCopied = document.execCommand("copy");
  document.oncopy = null;
  if (!isCopied) throw new Error("The browser would not copy this. Select it instead.");
}

/** Tell a screen reader. */
export function announce(text) {
  $("announcer").textContent = text;
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export function debounced(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 150);
  };
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return milliseconds < 1 ? "<1 ms" : `${Math.round(milliseconds)} ms`;
}

export function fileLabel({ name, size }) {
  const amount = size < 1e6 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
  return [icon("file"), el("bdi.clipped", name), el("span.muted", amount)];
}
