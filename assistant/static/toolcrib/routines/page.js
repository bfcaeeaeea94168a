// The user's routines and their runs. With ?from=ID, a new routine that repeats that conversation.

import { json, request } from "../api.js";
import { $, announce, el, fill } from "../dom.js";
import { report } from "../problem.js";
import { edit, option, timeIn } from "./editor.js";

const [POLL_MS, RUNS_SHOWN] = [5000, 20];
const STATES = {
  queued: ["Queued", ""],
  running: ["Running", ""],
  waiting: ["Waits for approval", ".warning"],
  finished: ["Finished", ".good"],
  failed: ["Failed", ".bad"],
};
const TRIGGERS = { schedule: "On schedule", webhook: "By webhook", manual: "By hand" };

const choices = { timeZone: "UTC", models: [], destinations: [] };
const addresses = new Map(); // Webhooks' new addresses, which the server gives only once.
const opened = new Map(); // How many runs are wanted of each routine whose list is open.
const cards = new Map(); // By id, each with the data that it was drawn from.
let timer, reading;

const badge = (state) => el(`span.badge${STATES[state][1]}`, STATES[state][0]);
const time = (at) => timeIn(choices.timeZone)(at);

function button(label, action, kind = "") {
  const onclick = () => Promise.resolve().then(action).catch(report).then(refresh);
  return el(`button${kind}`, { type: "button", onclick }, label);
}

function saved({ id, hook_url }) {
  if (hook_url) addresses.set(id, hook_url);
  announce("Saved.");
  refresh();
}

function when({ schedule_in_words, on_webhook, next_run, assistant }) {
  const ways = [schedule_in_words, on_webhook && "When a webhook arrives"].filter(Boolean);
  const parts = [ways.join(". ") || "Only when you run it", next_run && `Next: ${time(next_run)}`, assistant && `With ${assistant}`];
  return `${parts.filter(Boolean).join(". ")}.`;
}

function allowance({ id, tools, arguments: limits, per_day }) {
  const each = Object.entries(limits).map(([name, limit]) =>
    Object.keys(limit).length || !limit ? `${name}: ${JSON.stringify(limit.const ?? limit)}` : `${name}: any`,
  );
  const rest = ` runs without asking, ${per_day} times a day at most${each.length ? ` (${each.join(", ")})` : ""}.`;
  return el("li", el("span", el("b", tools.join(", ")), rest), button("Revoke", () => request("DELETE", `/api/allowances/${id}/`)));
}

function runList(id, runs) {
  const rows = runs?.results.map(({ created, conversation, state, trigger, error }) =>
    el(
      "tr",
      el("td", conversation ? el("a", { href: `/c/${conversation}/` }, time(created)) : time(created), el("div.muted", TRIGGERS[trigger])),
      el("td", badge(state), error && el("div.muted", error)),
    ),
  );
  const ontoggle = ({ target }) => {
    if (target.open === opened.has(id)) return;
    target.open ? opened.set(id, RUNS_SHOWN) : opened.delete(id);
    refresh();
  };
  return el(
    "details",
    { open: opened.has(id), ontoggle },
    el("summary", "Runs"),
    rows && (rows.length ? el("table", el("tbody", ...rows)) : el("p.muted", "It has not run yet.")),
    runs?.next && button("Show more", () => opened.set(id, opened.get(id) + RUNS_SHOWN), ".quiet"),
  );
}

function buttons(routine) {
  const { id, name, enabled } = routine;
  const url = `/api/routines/${id}/`;
  const run = () => request("POST", `${url}run/`).then(() => opened.set(id, RUNS_SHOWN));
  const replace = async () => {
    if (confirm("Replace the webhook's address? The old one stops working.")) addresses.set(id, (await json("POST", `${url}hook/`)).hook_url);
  };
  return el(
    "div.choices",
    enabled && button("Run now", run),
    !routine.paused_by_admin && button(enabled ? "Pause" : "Resume", () => request("PATCH", url, { body: { enabled: !enabled } })),
    button("Edit", () => edit(routine, choices, saved)),
    routine.on_webhook && button("New address", replace),
    button("Delete", () => confirm(`Delete “${name}”? Its conversations stay.`) && request("DELETE", url), ".danger"),
  );
}

/** A routine's card. It is drawn again only if something changed, and then keeps the focus. */
function card(routine, runs) {
  const { id, name, text, enabled, last_state, paused_because, allow } = routine;
  const address = routine.on_webhook && addresses.get(id);
  if (!cards.has(id)) cards.set(id, { node: el("section.routine", { id }) });
  const shown = cards.get(id);
  const data = JSON.stringify([routine, runs, address]);
  if (shown.data === data) return shown.node;
  shown.data = data;
  const controls = () => [...shown.node.querySelectorAll("button, summary, a")];
  const focused = controls().indexOf(document.activeElement);
  fill(
    shown.node,
    el("div.top", el("h2", el("bdi", name)), enabled ? last_state && badge(last_state) : el("span.badge", "Paused")),
    el("p.muted", when(routine)),
    el("p.asks", { dir: "auto" }, text),
    paused_because && el("p.note.warning", paused_because),
    address && el("div.note", "Copy the webhook's address now. It is secret, and can't be shown again.", el("pre.to-copy", address)),
    allow.length && el("ul", ...allow.map(allowance)),
    buttons(routine),
    runList(id, runs),
  );
  controls()[focused]?.focus();
  return shown.node;
}

async function load(signal) {
  const { results, may_create, time_zone } = await json("GET", "/api/routines/", { signal });
  const runs = new Map();
  for (const { id } of results.filter(({ id }) => opened.has(id))) {
    runs.set(id, await json("GET", `/api/routines/${id}/runs/?limit=${opened.get(id)}`, { signal }));
  }
  choices.timeZone = time_zone;
  $("new").hidden = !may_create;
  const about = results.length ? `Times are in ${time_zone}.` : "A routine sends a message for you, on a schedule or when a webhook arrives. Choose “Repeat this” in a conversation's menu, or make a new one.";
  const summary = may_create ? about : "An admin has not let this account have routines.";
  if ($("summary").textContent !== summary) $("summary").textContent = summary;
  const nodes = results.map((routine) => card(routine, runs.get(routine.id)));
  const present = $("list").children;
  if (nodes.length !== present.length || nodes.some((node, at) => node !== present[at])) fill($("list"), ...nodes);
}

async function refresh() {
  clearTimeout(timer);
  reading?.abort();
  const { signal } = (reading = new AbortController());
  await load(signal).catch(report);
  if (!signal.aborted && !document.hidden) timer = setTimeout(refresh, POLL_MS);
}

function showNotices({ destination, destinations }) {
  choices.destinations = destinations;
  fill($("usual"), option("", "Nobody"), ...destinations.map(({ id, name }) => option(id, name)));
  Object.assign($("usual"), { value: destination ?? "", disabled: !destinations.length });
}

async function repeat(id) {
  const { title, model, assistant, messages } = await json("GET", `/api/conversations/${encodeURIComponent(id)}/`);
  const [first, ...later] = messages.filter(({ role }) => role === "user");
  const isPartial = later.length > 0 || first.attachments.length > 0;
  history.replaceState(null, "", location.pathname);
  edit({ name: title.slice(0, 100), text: first.text, model, assistant, isPartial }, choices, saved);
}

async function start() {
  const [me, notices] = await Promise.all([json("GET", "/api/me/"), json("GET", "/api/notices/")]);
  choices.models = me.models.map(({ name }) => name);
  showNotices(notices);
  const linked = location.hash.slice(1);
  if (linked) opened.set(linked, RUNS_SHOWN);
  await refresh();
  cards.get(linked)?.node.scrollIntoView();
  const from = new URLSearchParams(location.search).get("from");
  if (from && !$("new").hidden) await repeat(from);
}

$("new").onclick = () => edit({}, choices, saved);
$("usual").onchange = ({ target }) =>
  json("PUT", "/api/notices/", { body: { destination: Number(target.value) || null } }).then(showNotices, report);
addEventListener("visibilitychange", refresh);
start().catch(report);
