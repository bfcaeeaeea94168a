// Buttons that make new calls from ended ones, and then open the inbox, where those wait.

import { json } from "./api.js";
import { el, number } from "./dom.js";
import { report } from "./problem.js";

const KINDS = [
  ["can_undo", "Undo", "/api/undo/"],
  ["can_bring_back", "Bring back", "/api/bring-back/"],
];

/** "Undo" and "Bring back", each for those of the calls that allow it. */
export function redoButtons(calls) {
  return KINDS.flatMap(([flag, label, url]) => {
    const ids = calls.filter((call) => call[flag]).map((call) => call.id);
    const open = (made) => location.assign(made.ids.length > 1 ? "/approvals/" : `/approvals/?call=${made.ids[0]}`);
    const onclick = () => json("POST", url, { body: { ids } }).then(open, report);
    return ids.length ? el("button", { type: "button", onclick }, calls.length > 1 ? `${label} ${number(ids.length)}` : label) : [];
  });
}
