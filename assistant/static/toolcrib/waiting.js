// The open conversation's waiting calls: joining their cards into a table, and watching for a
// decision that is made elsewhere. The same request keeps the count of the inbox current.

import { json } from "./api.js";
import { Forms, isPassedOn, waitingLabel } from "./approval.js";
import { $, announce, count, el, icon, number } from "./dom.js";
import { redoButtons } from "./redo.js";

// If this changes, so must `Toolcrib.turn` in benchmarks/peers/systems.py.
const IDLE_MS = 60_000;
// While a call is unfinished, the pause is a tenth of the time since the last change, within these.
const [SHORTEST_MS, LONGEST_MS] = [2000, 15_000];
const LOOK_UP_MS = 300; // The shortest while an effect is still being looked up.
const MOST_UNFOLDED = 10;

export class WaitingCalls {
  #transcript;
  #conversation;
  #forms = new Forms();
  #added = []; // The tables, and the lines that sum up batches.
  #unfolded = new Set(); // The replies whose every card the user wants to see.
  #mustCheck = false;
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

  /** A write has changed. If a card has begun or ceased to wait, `waits` is true. */
  changed(waits = true) {
    if (waits) this.#changedAt = Date.now();
    this.#mustCheck ||= waits;
    // A reply's calls change together, so one drawing serves them all.
    this.#redrawing ??= setTimeout(() => {
      this.#draw();
      if (this.#mustCheck) this.check();
      [this.#redrawing, this.#mustCheck] = [undefined, false];
    }, waits ? 0 : 100);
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
    }
    const waiting = this.#unfinished.filter((card) => card.state === "waiting");
    const versionOf = (card) => JSON.stringify(open.get(card.id));
    const behind = waiting.filter((card) => card.call.version !== versionOf(card));
    if (!behind.length) return;
    const listed = await json("GET", `/api/approvals/${query}`, { signal }).catch(() => {});
    const details = new Map(listed?.results.map((call) => [call.id, call]));
    for (const card of listed ? behind : []) card.setDetails({ ...details.get(card.id), version: versionOf(card) });
    this.#draw();
    this.#plan();
  }

  get #unfinished() {
    const cards = [...this.#transcript.calls.values()];
    return cards.filter(({ state }) => state === "waiting" || state === "running");
  }

  #plan() {
    const undescribed = this.#unfinished.filter((card) => card.state === "waiting" && !card.call.effect);
    const shortest = undescribed.length ? Math.min(LOOK_UP_MS + 3 * undescribed.length, SHORTEST_MS) : SHORTEST_MS;
    const soon = Math.min(Math.max((Date.now() - this.#changedAt) / 10, shortest), LONGEST_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), this.#unfinished.length ? soon : IDLE_MS);
  }

  #draw() {
    const focused = document.activeElement;
    const earlier = this.#added.splice(0);
    const cards = [...this.#transcript.calls.values()];
    for (const card of cards) card.node.hidden = false;
    const waiting = cards.filter((card) => card.state === "waiting");
    const together = (card) => (this.#separate.has(card.id) ? card.id : isPassedOn(card.call));
    for (const group of Map.groupBy(waiting, together).values()) this.#ask(group);
    this.#forms.prune();
    const decided = cards.filter(({ call, state }) => call?.arguments_text && !call.read_only && state !== "waiting");
    for (const batch of Map.groupBy(decided, (card) => card.call.reply).values()) {
      if (batch.length > 1) this.#sumUp(batch);
    }
    for (const node of earlier) if (!this.#added.includes(node)) node.remove();
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  /** Show one form for the cards: on the card if it is alone, or else in place of them all. */
  #ask(cards) {
    const calls = cards.map((card) => card.call);
    const separate = () => {
      for (const { id } of calls) this.#separate.add(id);
      this.#draw();
      cards[0].node.querySelector("summary").focus();
    };
    const form = this.#forms.for(calls, this.#transcript.decide, separate);
    const title = cards.length > 1 ? `${calls.length} calls` : calls[0].name;
    if (!form.parentNode) announce(`${title}. ${waitingLabel(calls[0])}.`);
    if (cards.length === 1) return cards[0].showForm(form);
    const header = el("header", icon("tool"), el("b", title), el("span.badge.warning", waitingLabel(calls[0])));
    // A table that is on the page stays where it is, so that it keeps its scrolling and selection.
    const table = form.closest("section") ?? el("section.waiting", header, el("div.body", form));
    table.firstChild.replaceWith(header);
    this.#added.push(table);
    for (const card of cards) card.node.hidden = true;
    if (table.parentNode !== cards[0].node.parentNode) cards[0].node.parentNode.append(table);
  }

  /** Follow one reply's writes with a line on how they went. Of many, only the notable are shown. */
  #sumUp(cards) {
    const { reply } = cards[0].call;
    const isFolded = cards.length > MOST_UNFOLDED && !this.#unfolded.has(reply);
    const shownAs = (card) => (card.call.queued ? "queued" : card.state);
    for (const card of cards) card.node.hidden = isFolded && !["running", "failed", "unknown"].includes(shownAs(card));
    const isOver = cards.every((card) => card.state !== "running");
    const redo = isOver ? redoButtons(cards.map((card) => card.call)) : [];
    if (!isFolded && !redo.length) return;
    const unfold = () => {
      this.#unfolded.add(reply);
      this.#draw();
    };
    const tally = [...Map.groupBy(cards, shownAs)].map(([state, { length }]) => `${number(length)} ${state}`);
    const more = isFolded && el("button.quiet", { type: "button", onclick: unfold }, "Show each");
    this.#added.push(el("p.batch-end", el("span", `${count(cards.length, "call")}: ${tally.join(", ")}.`), ...redo, more));
    cards.at(-1).returned.after(this.#added.at(-1));
  }
}
