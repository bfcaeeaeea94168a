// What a call will do, as far as the server has seen: names for ids, earlier values and warnings.

import { argumentFields, visible } from "./arguments.js";
import { count, el, number } from "./dom.js";

const LONG_VALUE = 80;
const MOST_GROUPS = 8;

const words = (name) => name.replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[_-]+/g, " ").toLowerCase();
const sentenceCase = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const listed = (items) => (items.length ? items.join(", ") : "none");
const isLong = ({ was, now }) => [...was, ...now].some((text) => text.length > LONG_VALUE || text.includes("\n"));

// A number too long for a float keeps its digits, where the browser gives them.
const keepDigits = (_, value, { source } = {}) => (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && source) || value;

export const hasTextValue = (call) => call.effect?.values.some((value) => value.origin === "text");

/** What a call's tool does, from the first words of its description. */
export function actionOf({ description, name }) {
  const [first] = (description ?? "").trim().split(/\.\s|\.$|\n|\s*\([A-Z]+ \//); // Its method and path may follow.;
  return sentenceCase(first && first.length <= LONG_VALUE ? first : words(name));
}

/** One change, as in "Assignees: kim → ravi". Members that a list loses are struck out. */
function changeLine(change) {
  const { argument, was, now } = change;
  const label = `${sentenceCase(words(argument))}: `;
  if (isLong(change)) {
    const earlier = el("details", el("summary", "What it replaces"), el("pre", visible(listed(was))));
    return el("li", label, listed(was) === listed(now) ? "stays as it is." : "replaced.", earlier);
  }
  if (listed(was) === listed(now)) return el("li.muted", label, "stays ", visible(listed(now)));
  const earlier = was.flatMap((item) => [", ", el(now.includes(item) ? "span" : "del", visible(item))]).slice(1);
  return el("li", label, ...(was.length ? earlier : ["none"]), " → ", el("b", visible(listed(now))));
}

/** The sentence that opens a card. Null until something is known that the arguments don't say. */
export function effectOf(call) {
  const { effect } = call;
  if (!effect?.target && !effect?.changes.length) return null;
  const target = effect.target && [effect.target_is_parent ? ", on " : ": ", el("cite", visible(effect.target))];
  const headline = el("p", visible(actionOf(call)), ...(target || []));
  const lines = [...effect.changes.map(changeLine), ...namedLines(effect)];
  return el("div.effect", headline, lines.length && el("ul", ...lines));
}

/** What the other ids stand for, as in "Labels: urgent". An argument with an unnamed one is left out. */
function namedLines({ key, changes, values }) {
  const told = new Set([key, ...changes.map((change) => change.argument)]);
  return [...Map.groupBy(values, ({ pointer }) => pointer.split("/")[1])]
    .filter(([argument, own]) => !told.has(argument) && own.every((value) => value.name))
    .map(([argument, own]) => el("li", `${sentenceCase(words(argument))}: `, el("b", visible(listed(own.map((value) => value.name))))));
}

/** A call's arguments, with what is known of each value beside it. `withEarlier` adds what it was. */
export function describedFields(call, { withEarlier = false } = {}) {
  const fields = argumentFields(call.arguments_text);
  const { values = [], changes = [] } = call.effect ?? {};
  fields.querySelectorAll("span:is(.string, .literal)").forEach((node, at) => {
    const { name, origin, passage, found_in, decoded } = values[at] ?? {};
    if (!name && !decoded && origin !== "text") return;
    const value = el("span.value");
    node.replaceWith(value);
    const encoded = decoded && el("details", el("summary", "As it is sent, in base64"), node);
    value.append(...(decoded ? [el("span.decoded", visible(decoded)), encoded] : [node]));
    if (name) value.append(" ", el("cite", visible(name)));
    if (origin === "text") value.append(textWarning(passage, found_in));
  });
  for (const field of withEarlier ? fields.querySelectorAll(":scope > .object > .field") : []) {
    const change = changes.find(({ argument }) => argument === field.firstChild.textContent);
    if (!change || listed(change.was) === listed(change.now)) continue;
    const was = isLong(change) ? el("details", el("summary", "What it replaces"), visible(listed(change.was))) : el("span", "(replaces ", visible(listed(change.was)), ")");
    field.append(el("div.with-earlier", field.lastChild, el("div.was", was)));
  }
  return fields;
}

function textWarning(passage, foundIn) {
  const label = "Not from you. Found only in text that a tool or file gave";
  if (!passage) return el("span.from-text", label);
  const quoted = el("blockquote", el("b", visible(foundIn), ": "), "…", visible(passage), "…");
  return el("details.from-text", el("summary", label), quoted);
}

/** Many calls in a few lines: each distinct change, and the records that it is made to. */
export function summaryOf(calls) {
  const lines = [...Map.groupBy(calls, (call) => call.name).values()].flatMap((same) => {
    const groups = [...Map.groupBy(same, withoutKey).values()];
    return groups.length > MOST_GROUPS ? [summaryLine(same, false)] : groups.map((group) => summaryLine(group, true));
  });
  return el("ul.batch-summary", ...lines);
}

/** A call's arguments as text, less the line that says which record. */
function withoutKey({ arguments_text, effect }) {
  const line = `  ${JSON.stringify(effect?.key)}: `;
  return arguments_text.split("\n").filter((text) => !text.startsWith(line)).join("\n");
}

/** For calls with many different arguments: how often each argument has each of its values. */
function valueCounts(calls) {
  const given = calls.flatMap(({ arguments_text, effect }) =>
    Object.entries(JSON.parse(arguments_text, keepDigits)).filter(([name]) => name !== effect?.key).map(([name, value]) => {
      const own = effect?.values.filter(({ pointer }) => pointer.split("/")[1] === name) ?? [];
      return { name, text: own.length && own.every((one) => one.name) ? listed(own.map((one) => one.name)) : JSON.stringify(value) };
    }),
  );
  const lines = [...Map.groupBy(given, ({ name }) => name)].map(([name, uses]) => {
    const counts = [...Map.groupBy(uses, ({ text }) => text)];
    const isBrief = counts.length <= MOST_GROUPS && counts.every(([text]) => text.length <= LONG_VALUE);
    const each = () => counts.map(([text, { length }]) => `${text} (${number(length)})`).join(", ");
    const many = `set by ${count(uses.length, "call")}, to ${count(counts.length, "value")}. See the full list.`;
    return el("li", el("b", visible(name)), ": ", visible(isBrief ? each() : many));
  });
  return el("ul", ...lines);
}

function summaryLine(calls, areAlike) {
  const [first] = calls;
  const fields = areAlike ? describedFields(first) : valueCounts(calls);
  for (const field of fields.querySelectorAll(":scope > .object > .field")) {
    if (field.firstChild.textContent === first.effect?.key) field.remove();
  }
  const earlier = calls.flatMap(({ effect }) => effect?.changes.filter((change) => !isLong(change)) ?? []);
  const tally = [...Map.groupBy(earlier, ({ argument, was }) => `${words(argument)} ${listed(was)}`)];
  const replaced = tally.slice(0, MOST_GROUPS).map(([text, { length }]) => `${text} (${number(length)})`);
  if (tally.length > MOST_GROUPS) replaced.push(`${number(tally.length - MOST_GROUPS)} more`);
  const targets = calls.filter(({ effect }) => effect?.target).map(({ effect }) => el("li", visible(effect.target)));
  const unnamed = calls.length - targets.length;
  const marked = calls.filter(hasTextValue).length;
  return el(
    "li",
    el("h3", el("b", `${number(calls.length)} × `, visible(actionOf(first))), el("span.muted.name", visible(first.name))),
    fields,
    replaced.length && el("p.muted", "Replaces: ", visible(replaced.join("; "))),
    marked && el("p.note.warning", `${count(marked, "call")} with a value found only in text that a tool or file gave.`),
    targets.length && el("ul.targets", { tabIndex: 0, ariaLabel: "The records" }, ...targets, unnamed && el("li.muted", `${number(unnamed)} more, not named`)),
  );
}
