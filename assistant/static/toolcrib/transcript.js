// The scrolling list of turns. The latest are drawn first, and earlier ones on the way up.

import { filesOf, turnsOnBranch } from "./branches.js";
import { rearmOnResize } from "./clicks.js";
import { $, fill } from "./dom.js";
import { TurnView } from "./turn.js";

const MESSAGES_AT_ONCE = 30;
const scroller = $("scroller");

export class Transcript {
  calls = new Map();
  files = new Map(); // By handle: those on the branch, which are all that an answer may link or show.
  lastTurnId;
  lastMessageId; // Sent with each action, so that the server refuses a tab that is behind.
  #undrawn = [];
  #following = true;
  #lastTop = 0;

  constructor({ decide, waitingChanged, retry, edit, step }) {
    Object.assign(this, { decide, waitingChanged, retry, edit, step });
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

  /** Whether a stored conversation's current branch ends where the drawn one does. */
  endsAs(stored) {
    return turnsOnBranch(stored).at(-1)?.id === this.lastTurnId;
  }

  /** Whether a stored conversation has nothing to add to what is drawn. */
  matches(stored) {
    const same = (call) => (this.calls.get(call.id)?.state ?? call.state) === call.state;
    return (
      this.endsAs(stored) &&
      stored.messages.at(-1)?.id === this.lastMessageId &&
      !$("turns").querySelector(".turn[aria-busy=true]") &&
      stored.messages.every((message) => message.calls.every(same))
    );
  }

  clear() {
    this.calls = new Map();
    this.files = new Map();
    this.lastTurnId = this.lastMessageId = undefined;
    this.#undrawn = [];
    $("earlier").hidden = true;
    fill($("turns"));
  }

  /** Draw a stored conversation. The turn `liveId` is left for its events, and its view returned. */
  show(stored, liveId) {
    const [turns, { messages }] = [turnsOnBranch(stored, liveId), stored];
    const byTurn = Map.groupBy(messages, (message) => message.turn);
    const entries = turns.map((turn) => {
      const { user = [], assistant = [] } = Object.groupBy(
        byTurn.get(turn.id) ?? [],
        (one) => one.role,
      );
      return { turn, question: user[0], replies: assistant, live: turn.id === liveId };
    });
    entries.forEach((entry, at) => {
      const { turn, replies } = entry;
      // A retry or a further approval takes over from a turn that has nothing left to show.
      entry.superseded = !replies.length && at + 1 < entries.length && !entries[at + 1].question;
      // A retry that came to nothing stands under the branch that it was to replace.
      entry.keptEarlier = Boolean(turn.replaces) && !replies.length;
    });
    this.calls = new Map();
    this.files = new Map();
    this.addFiles(messages.flatMap(filesOf));
    this.lastTurnId = turns.at(-1)?.id;
    this.lastMessageId = messages.at(-1)?.id;
    const views = this.#takeLatest(entries);
    fill($("turns"), ...views.map((view) => view.node));
    this.#undrawn = entries;
    $("earlier").hidden = !entries.length;
    this.follow();
    return views.find((view) => view.node.ariaBusy === "true");
  }

  addFiles(files) {
    for (const file of files) this.files.set(file.handle, file);
  }

  begin(turnId, question) {
    this.lastTurnId = turnId;
    const view = new TurnView(this, turnId);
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

  /** Draw back to the element that `selector` names, and scroll it to `top` in the window. */
  reveal(selector, top = scroller.getBoundingClientRect().top) {
    while (!$("turns").querySelector(selector) && this.#undrawn.length) this.#drawEarlier();
    const node = $("turns").querySelector(selector);
    if (!node) return null;
    this.#following = false;
    scroller.scrollTop += node.getBoundingClientRect().top - top;
    return node;
  }

  #takeLatest(entries) {
    const views = [];
    for (let drawn = 0; entries.length && drawn < MESSAGES_AT_ONCE;) {
      const { turn, question, replies, live, superseded, keptEarlier } = entries.pop();
      const view = new TurnView(this, turn.id);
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
