// Letting calls like the ones shown run without asking, for the rest of one conversation.

import { json } from "./api.js";
import { visible } from "./arguments.js";
import { count, el, fill, number } from "./dom.js";

/** A choice of the arguments to leave open, with a preview. `save()` stores the allowance. */
export function allowanceChoice(calls) {
  const [first] = calls;
  const given = calls.map((call) => JSON.parse(call.arguments_text));
  const varies = (name) => new Set(given.map((each) => JSON.stringify(each[name]))).size > 1;
  const boxes = Object.keys(given[0]).map((value) =>
    el("input", { type: "checkbox", value, checked: varies(value) || value === first.effect?.key }),
  );
  const always = el("input", { type: "checkbox" });
  const later = el("label.all", { hidden: true }, always, el("span"));
  const body = () => ({ call: first.id, for_routine: always.checked, open: boxes.filter((box) => box.checked).map((box) => box.value) });
  const outcome = el("div.preview", { role: "status" });
  let asking;

  async function preview() {
    asking?.abort();
    const { signal } = (asking = new AbortController());
    try {
      const found = await json("POST", "/api/allowances/preview/", { body: body(), signal });
      later.hidden = !found.routine;
      fill(later.lastChild, "Also in every later run of ", el("bdi", found.routine));
      fill(outcome, ...previewOf(found));
    } catch (error) {
      if (!signal.aborted) fill(outcome, el("p.note.error", error.message));
    }
  }

  const node = el(
    "div.allowing",
    { onchange: preview },
    el("p", "In this conversation, let ", el("b.name", visible(first.name)), " run without asking, up to 100 times a day. Each argument must be as it is here, unless you tick it."),
    ...boxes.map((box) => el("label.all", box, el("span", "Any ", el("code", visible(box.value))))),
    later,
    outcome,
  );
  preview();
  return { node, save: () => json("POST", "/api/allowances/", { body: body() }) };
}

function previewOf({ tried, passed, declined, examples, open }) {
  const rows = examples.map(({ state, arguments_text }) => el("li", el("code", visible(arguments_text)), ` (${state})`));
  return [
    el("p.muted", open.length ? `Left open: ${open.join(", ")}.` : "Nothing is left open.", ` Of your last ${count(tried, "call")} to this tool, it would have run ${number(passed)}.`),
    declined && el("p.note.warning", `You declined ${number(declined)} of those.`),
    rows.length && el("ul.examples", ...rows),
  ];
}
