// The inbox: every call that waits for the user or, with ?call=ID, one call in whatever state.

import { json, request } from "./api.js";
import { Forms, isPassedOn, postDecision, waitingLabel } from "./approval.js";
import { visible } from "./arguments.js";
import { badge, batchCard } from "./call.js";
import { rearmOnResize } from "./clicks.js";
import { $, announce, count, el, fill, icon } from "./dom.js";
import { describedFields } from "./effect.js";
import { clearProblem, report } from "./problem.js";
import { stopTurn } from "./stop.js";
import { redoButtons } from "./redo.js";

const [RUNNING_MS, WAITING_MS] = [1000, 10_000];
const MISSING = "There is no such call, or it isn't yours to decide.";
const address = new URLSearchParams(location.search);
const linked = address.get("call");
const offset = Number(address.get("offset")) || 0;

const calls = new Map(); // By id, as last read.
const requests = [];
const batchSizes = new Map(); // The most calls that each running turn was seen to have left.
let timer, reading;

const isOpen = ({ state }) => state === "waiting" || state === "running";
const isChanging = ({ state, effect }) => state === "running" || (state === "waiting" && !effect);

function origin({ channel, token_name, conversation }) {
  const how = { undo: "to undo calls made ", again: "again for calls made " }[channel] ?? "";
  if (conversation) return el("a", { href: `/c/${conversation}/` }, `${how}in a chat`);
  if (channel === "admin") return "in the admin";
  return token_name ? el("span", "through the client ", el("bdi", visible(token_name))) : "in a chat";
}

function outcome(call, open) {
  const status = call.state ? badge(call.queued ? "queued" : call.state) : { className: "badge", textContent: "Not yours now" };
  const gist = el("span.gist.clipped", call.arguments_text?.slice(1, 200).replace(/"(\w+)":|}$/g, "$1"));
  return el(
    "details.call",
    { open },
    el("summary", icon("tool"), el("b", visible(call.name)), gist, el("span", status)),
    el(
      "div.body",
      call.approver && el("p.muted", `Decided by ${call.approver}.`),
      call.arguments_text && describedFields(call, { withEarlier: true }),
      call.result && el("div.result", el("pre", { tabIndex: 0 }, call.result)),
      ...redoButtons([call]),
    ),
  );
}

/** Calls that one person made together. A later call never joins, or it could be approved unseen. */
class RequestView {
  #ids;
  #drawn;
  #separate = false;
  #forms = new Forms();
  #body = el("div");

  constructor(together) {
    const [first] = together;
    this.#ids = together.map((call) => call.id);
    const when = new Date(first.created).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
    const who = el("b", first.is_own ? "You" : first.requester);
    const heading = el("h2", who, " asked ", origin(first), el("time.muted", when));
    this.node = el("article.request", heading, this.#body);
  }

  /** Draw it again if any of its calls has changed. */
  draw() {
    const mine = this.#ids.map((id) => calls.get(id));
    const drawn = [...mine, this.#separate];
    if (drawn.every((part, at) => part === this.#drawn?.[at])) return;
    this.#drawn = drawn;
    const focused = document.activeElement;
    const waiting = mine.filter((call) => call.state === "waiting");
    const groups = Map.groupBy(waiting, (call) => (this.#separate ? call.id : isPassedOn(call)));
    const decided = mine.filter((call) => call.state !== "waiting");
    fill(
      this.#body,
      ...decided.map((call) => outcome(call, Boolean(linked))),
      ...[...groups.values()].map((group) => this.#form(group)),
    );
    this.#forms.prune();
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  #form(group) {
    const separate = () => {
      this.#separate = true;
      this.draw();
    };
    const title = el("b", group.length > 1 ? `${group.length} calls` : visible(group[0].name));
    const status = el("span.badge.warning", waitingLabel(group[0]));
    const form = this.#forms.for(group, decide, separate);
    return el("section.waiting", el("header", icon("tool"), title, status), el("div.body", form));
  }
}

/** Whatever the answer, and if there is none, the calls are read again to see how they stand. */
async function decide(ids, body) {
  clearProblem();
  try {
    const stream = await postDecision(ids, body);
    stream.close();
    batchSizes.set(stream.turnId, ids.length);
  } catch (error) {
    await refresh();
    // After someone else's decision, the form that would show the error is gone.
    const isDecided = ids.some((id) => calls.get(id).state !== "waiting");
    if (error.link || (isDecided && !error.uncertain)) report(error);
    throw error;
  }
  await refresh();
  announce(`${count(ids.length, "call")} decided.`);
  $("heading").focus({ preventScroll: true });
}

async function readOne(id, signal) {
  try {
    return await json("GET", `/api/approvals/${id}/`, { signal });
  } catch (error) {
    if (error.status !== 404) throw error;
    return calls.has(id) && { ...calls.get(id), state: "" };
  }
}

async function readList(signal) {
  // For one call, only what is running is wanted of the list, so the page is past its end.
  const list = await json("GET", `/api/approvals/?offset=${linked ? 2 ** 31 : offset}`, { signal });
  if (!linked) return list;
  const call = /^[\da-f-]{36}$/.test(linked) && (await readOne(linked, signal));
  return { results: call ? [call] : [], running: list.running.filter(({ id }) => id === linked) };
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  reading?.abort();
  const { signal } = (reading = new AbortController());
  try {
    const list = await readList(signal);
    const fresh = new Map(list.results.map((call) => [call.id, call]));
    for (const { id, queued } of list.running) {
      if (calls.has(id)) fresh.set(id, { ...calls.get(id), state: "running", queued });
    }
    for (const { id } of [...calls.values()].filter(isOpen)) {
      if (!fresh.has(id)) fresh.set(id, await readOne(id, signal));
    }
    show(fresh, list);
    showBatches(list.running);
  } catch (error) {
    report(error);
  }
  if (signal.aborted) return;
  const isRunning = batchSizes.size || [...calls.values()].some(isChanging);
  timer = setTimeout(refresh, isRunning ? RUNNING_MS : WAITING_MS);
}

/** Show each turn that is running approved calls, with a button to stop it. */
function showBatches(running) {
  const turns = Map.groupBy(running.filter((call) => call.turn), (call) => call.turn);
  for (const turn of batchSizes.keys()) if (!turns.has(turn)) batchSizes.delete(turn);
  const hadFocus = $("running").contains(document.activeElement) && document.activeElement.value;
  const cards = [...turns].map(([turn, left]) => {
    const total = Math.max(left.length, batchSizes.get(turn) ?? 0);
    batchSizes.set(turn, total);
    const onclick = () => stopTurn(turn, report).then(refresh, report);
    const stop = el("button", { type: "button", value: turn, onclick }, "Stop");
    return batchCard({ name: left[0].name, done: total - left.length, total }, stop);
  });
  fill($("running"), ...cards);
  if (hadFocus) $("running").querySelector(`[value="${hadFocus}"]`)?.focus();
}

function show(fresh, list) {
  const added = [...fresh.values()].filter((call) => !calls.has(call.id));
  for (const [id, call] of fresh) {
    if (JSON.stringify(call) !== JSON.stringify(calls.get(id))) calls.set(id, call);
  }
  const together = (call) => JSON.stringify([call.requester, call.conversation, call.reply, call.channel, call.token_name]);
  for (const group of Map.groupBy(added, together).values()) {
    requests.push(new RequestView(group));
    $("requests").append(requests.at(-1).node);
  }
  for (const view of requests) view.draw();

  const end = offset + list.results.length;
  const said = linked ? (calls.size ? "" : MISSING) : summary(list, end);
  if ($("summary").textContent !== said) $("summary").textContent = said;
  const [href, textContent] = end < list.count ? [`?offset=${end}`, "Next page"] : ["/approvals/", "All that waits"];
  Object.assign($("onward"), { href, textContent, hidden: !(linked || offset || end < list.count) });
}

function summary({ count: total, results }, end) {
  if (!total) return "Nothing waits for you.";
  const all = `${count(total, "call")} ${total === 1 ? "is" : "are"} waiting.`;
  return results.length && results.length < total ? `${all} These are ${offset + 1} to ${end}.` : all;
}

/** List the allowances that the user has made, each with a button to revoke it. */
async function showAllowances() {
  const { results } = await json("GET", "/api/allowances/");
  const rows = results.map(({ id, conversation, routine, tools, open }) => {
    const onclick = () => request("DELETE", `/api/allowances/${id}/`).catch(report).then(showAllowances);
    const where = routine ? el("a", { href: `/routines/#${routine}` }, "a routine") : el("a", { href: `/c/${conversation}/` }, "a chat");
    const limits = open.length ? `, with any ${open.join(", ")}` : ", with the same arguments";
    const what = el("span", el("b", visible(tools.join(", "))), " runs without asking in ", where, visible(limits), ".");
    return el("li", what, el("button", { type: "button", onclick }, "Revoke"));
  });
  fill($("allowances"), rows.length && el("h2", "Your allowances"), rows.length && el("ul", ...rows));
}

for (const type of ["focus", "online", "visibilitychange"]) addEventListener(type, refresh);
rearmOnResize($("app"));
showAllowances().catch(report);
refresh();
