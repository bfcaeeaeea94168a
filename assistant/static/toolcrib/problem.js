// The note above the message box that says what went wrong, for as long as that is true.

import { $, el, fill, iconButton } from "./dom.js";

let shown;

/** Show an error. Its `about`, if any, names the cause whose end clears it. */
export function report(error) {
  if (error.name === "AbortError") return;
  shown = error;
  const link = error.link && el("a", { href: error.link.href }, error.link.label);
  const dismiss = iconButton("close", "Dismiss", () => clearProblem());
  fill($("problem"), el("p.note.error", el("span", error.message, " ", link), dismiss));
}

export const hasProblem = () => Boolean(shown);

/** Clear the note if it is about one of these causes or, with none given, whatever it is about. */
export function clearProblem(...causes) {
  if (!shown || (causes.length && !causes.includes(shown.about))) return;
  shown = undefined;
  fill($("problem"));
}
