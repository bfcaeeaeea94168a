// Files on the page: stored ones as links, and those of a message that is yet to be sent.

import { request } from "./api.js";
import { el, fileLabel, iconButton } from "./dom.js";

const LARGEST_SVG = 2_000_000;
const addressOf = (file) => file.url ?? `/api/attachments/${file.id}/`;

export const isHandle = (text) => /^(file|result)_\d+$/.test(text);

/** A stored file as a Blob, unless it has more than `limit` bytes. */
export async function contentsOf(file, limit) {
  if (file.size > limit) throw new Error(`${file.name} is over ${limit / 1e6} MB.`);
  return (await request("GET", addressOf(file))).blob();
}

/** A link in an answer that downloads a file. */
export function fileLink(file, ...children) {
  return el("a.file", { href: addressOf(file), download: file.name, title: file.name }, ...children);
}

/** A picture in an answer, which downloads its file. For any other file, just the link. */
export function filePicture(file, description) {
  const alt = description || file.name;
  const isSvg = /\.svg$/i.test(file.name);
  if (!file.is_image && !isSvg) return fileLink(file, alt);
  const image = el("img", { alt, loading: "lazy", onerror: () => image.replaceWith(alt) });
  if (file.is_image) image.src = `${addressOf(file)}?as=image`;
  else svgAddress(file).then((address) => (image.src = address), image.onerror);
  return fileLink(file, image);
}

/** As an image, SVG runs and loads nothing. Opened in a tab, a data: address is no part of this site. */
async function svgAddress(file) {
  const svg = await (await contentsOf(file, LARGEST_SVG)).text();
  return `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg)}`;
}

/** `label` goes before the file's name. */
export function fileItem(file, label) {
  const href = addressOf(file);
  const src = `${href}?as=image`;
  const preview = file.is_image && el("img", { src, alt: "", loading: "lazy" });
  const named = label && el("code", label);
  return el("li", named, el("a", { href, download: file.name }, preview, ...fileLabel(file)));
}

export function removableItem(file, remove) {
  return el("li", ...fileLabel(file), iconButton("close", `Remove ${file.name}`, remove));
}

/** Hand `add` the files that are chosen with the `picker` input or pasted into the text `box`. */
export function acceptFiles(picker, box, add) {
  picker.onchange = () => {
    add(picker.files);
    picker.value = "";
  };
  box.onpaste = (event) => {
    const { files, types } = event.clipboardData;
    // Office programs put a picture of copied text beside it. The text is what was meant.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    add(files);
  };
}
