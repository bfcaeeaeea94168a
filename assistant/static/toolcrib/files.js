// Files on the page: stored ones as links, and those of a message that is yet to be sent.

import { el, fileLabel, iconButton } from "./dom.js";

/** `label` goes before the file's name. */
export function fileItem(file, label) {
  const href = `/api/attachments/${file.id}/`;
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
