// The scrolling list of turns. The latest are drawn first, and earlier ones on the way up.

import { rearmOnResize } from "./clicks.js";
import { $, fill } from "./dom.js";
import { TurnView } from "./turn.js";

const MESSAGES_AT_ONCE = 30;
const scroller = $("scroller");

export class Transcript {
  calls = new Map();
  lastTurnId;
  #undrawn = [];
  #following = true;
  #lastTop = 0;

  constructor({ decide, waitingChanged, retry }) {
    this.decide = decide;
    this.waitingChanged = waitingChanged;
    this.retry = retry;
    this.#keepLatestInView();
    rearmOnResize($("turns"));
    $("earlier").onclick = () => this.#drawEarlier();
    const nearTop = { root: scroller, rootMargin: "600px" };
    const whenNear = (entries) => entries.at(-1).isIntersecting && this.#drawEarlier();
    new IntersectionObserver(whenNear, nearTop).observe($("earlier"));
  }

  get waiting() {
    return [...this.calls.values()].some((call) => call.state === "waiting");
  }

  /** Whether a stored conversation has nothing to add to what is drawn. */
  matches({ turns, messages }) {
    const same = (call) => (this.calls.get(call.id)?.state ?? call.state) === call.state;
    return (
      turns.at(-1)?.id === this.lastTurnId &&
      !$("turns").querySelector(".turn[aria-busy=true]") &&
      messages.every((message) => message.calls.every(same))
    );
  }

  clear() {
    this.calls = new Map();
    this.lastTurnId = undefined;
    this.#undrawn = [];
    $("earlier").hidden = true;
    fill($("turns"));
  }

  /** Draw a stored conversation. The turn `liveId` is left for its events, and its view returned. */
  show({ turns, messages }, liveId) {
    const byTurn = Map.groupBy(messages, (message) => message.turn);
    const entries = turns.map((turn) => {
      const { user = [], assistant = [] } = Object.groupBy(
        byTurn.get(turn.id) ?? [],
        (one) => one.role,
      );
      return { turn, question: user[0], replies: assistant, live: turn.id === liveId };
    });
    let lastReply;
    entries.forEach((entry, at) => {
      const { question, replies } = entry;
      // A retry or a further approval takes over from a turn that has nothing left to show.
      entry.superseded = !replies.length && at + 1 < entries.length && !entries[at + 1].question;
      // A retry that came to nothing stands under the answer that it was to replace.
      entry.keptEarlier = !question && !replies.length && lastReply?.calls.length === 0;
      if (question || replies.length) lastReply = replies.at(-1);
    });
    this.calls = new Map();
    this.lastTurnId = turns.at(-1)?.id;
    const views = this.#takeLatest(entries);
    fill($("turns"), ...views.map((view) => view.node));
    this.#undrawn = entries;
    $("earlier").hidden = !entries.length;
    this.follow();
    return views.find((view) => view.node.ariaBusy === "true");
  }

  begin(turnId, question) {
    this.lastTurnId = turnId;
    const view = new TurnView(this);
    $("turns").append(view.node);
    if (question) {
      view.showQuestion(question);
      this.follow();
    }
    return view;
  }

  follow() {
    this.#following = true;
    scroller.scrollTop = scroller.scrollHeight;
    this.#lastTop = scroller.scrollTop;
  }

  #takeLatest(entries) {
    const views = [];
    for (let drawn = 0; entries.length && drawn < MESSAGES_AT_ONCE;) {
      const { turn, question, replies, live, superseded, keptEarlier } = entries.pop();
      const view = new TurnView(this);
      if (question) view.showQuestion(question);
      if (superseded) view.node.ariaBusy = "false";
      else if (!live) view.showStored(turn, replies, { keptEarlier });
      views.unshift(view);
      drawn += replies.length + (question ? 1 : 0);
    }
    return views;
  }

  #drawEarlier() {
    const views = this.#takeLatest(this.#undrawn);
    const fromBottom = scroller.scrollHeight - scroller.scrollTop;
    $("turns").prepend(...views.map((view) => view.node));
    $("earlier").hidden = !this.#undrawn.length;
    scroller.scrollTop = scroller.scrollHeight - fromBottom;
  }

  /** Follow the answer as it grows, unless its reader has scrolled up or opened something. */
  #keepLatestInView() {
    const below = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    scroller.onscroll = () => {
      if (scroller.scrollTop < this.#lastTop) this.#following = below() < 2;
      else this.#following ||= below() < 40;
      this.#lastTop = scroller.scrollTop;
      $("latest").hidden = this.#following;
    };
    scroller.onclick = ({ target }) => {
      if (target.closest("summary")) this.#following = false;
    };
    const resized = new ResizeObserver(() => {
      if (this.#following || below() < 2) this.follow();
      $("latest").hidden = this.#following;
    });
    resized.observe($("column"));
    resized.observe(scroller);
    $("latest").onclick = () => this.follow();
  }
}
