// Stored files as links: those that a user attached, and those that a call takes or returns.

import { el, fileLabel } from "./dom.js";

/** `label` goes before the file's name. */
export function fileItem(file, label) {
  const href = `/api/attachments/${file.id}/`;
  const src = `${href}?as=image`;
  const preview = file.is_image && el("img", { src, alt: "", loading: "lazy" });
  const named = label && el("code", label);
  return el("li", named, el("a", { href, download: file.name }, preview, ...fileLabel(file)));
}
