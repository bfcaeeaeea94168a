// The open conversation's waiting calls: joining their cards into a table, and watching for a
// decision that is made elsewhere. The same request keeps the count of the inbox current.

import { json } from "./api.js";
import { approvalForm, isPassedOn, waitingLabel } from "./approval.js";
import { $, announce, el, icon } from "./dom.js";

// If this changes, so must `Toolcrib.turn` in benchmarks/peers/systems.py.
const IDLE_MS = 60_000;
// While a call is unfinished, the pause is a tenth of the time since the last change, within these.
const [SHORTEST_MS, LONGEST_MS] = [2000, 15_000];

export class WaitingCalls {
  #transcript;
  #conversation;
  #tables = [];
  #separate = new Set(); // The ids of calls that the user wants to see one by one.
  #changedAt = 0;
  #redrawing;
  #timer;
  #asking;

  /** `conversation()` gives the one that is open. */
  constructor(transcript, conversation) {
    this.#transcript = transcript;
    this.#conversation = conversation;
    this.#plan();
  }

  /** A card has begun or ceased to wait. A reply's calls change together, so this waits for all. */
  changed() {
    clearTimeout(this.#redrawing);
    this.#redrawing = setTimeout(() => {
      this.#changedAt = Date.now();
      this.#drawTables();
      this.check();
    });
  }

  /** Ask the server what waits. A hidden tab doesn't, until its user returns. */
  async check() {
    this.#asking?.abort();
    this.#plan();
    if (document.hidden) return;
    const { signal } = (this.#asking = new AbortController());
    const conversation = this.#conversation();
    const query = this.#unfinished.length ? `?conversation=${conversation.id}` : "";
    const summary = await json("GET", `/api/approvals/summary/${query}`, { signal }).catch(() => {});
    if (!summary) return; // The user's own next action will say what is wrong.
    $("inbox-count").textContent = summary.count;
    $("inbox").hidden = !summary.count;
    if (!query || conversation !== this.#conversation()) return;
    const open = new Map(summary.open.map((call) => [call.id, call]));
    for (const card of this.#unfinished) {
      const now = open.get(card.id);
      if (now?.state !== card.state || now.confirmed !== card.call.confirmed) {
        return conversation.catchUp();
      }
      card.setStatus(now);
    }
  }

  get #unfinished() {
    const cards = [...this.#transcript.calls.values()];
    return cards.filter(({ state }) => state === "waiting" || state === "running");
  }

  #plan() {
    const soon = Math.min(Math.max((Date.now() - this.#changedAt) / 10, SHORTEST_MS), LONGEST_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), this.#unfinished.length ? soon : IDLE_MS);
  }

  #drawTables() {
    for (const table of this.#tables.splice(0)) table.remove();
    for (const card of this.#transcript.calls.values()) card.node.hidden = false;
    const joined = this.#unfinished.filter((c) => c.state === "waiting" && !this.#separate.has(c.id));
    for (const cards of Map.groupBy(joined, (card) => isPassedOn(card.call)).values()) {
      if (cards.length > 1) this.#tables.push(this.#join(cards));
    }
  }

  #join(cards) {
    const calls = cards.map((card) => card.call);
    const separate = () => {
      for (const { id } of calls) this.#separate.add(id);
      this.#drawTables();
      cards[0].node.querySelector("summary").focus();
    };
    const status = el("span.badge.warning", waitingLabel(calls[0]));
    const title = el("b", `${calls.length} calls`);
    const form = approvalForm(calls, this.#transcript.decide, separate);
    const table = el("section.waiting", el("header", icon("tool"), title, status), el("div.body", form));
    for (const card of cards) card.node.hidden = true;
    cards[0].node.parentNode.append(table);
    announce(`${title.textContent}. ${status.textContent}.`);
    return table;
  }
}
