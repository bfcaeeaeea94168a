// The open conversation: drawing what is stored, starting turns and following them.
//
// The page never works out what a lost response or a broken turn left behind. It calls `catchUp`,
// which asks the server until it answers. Meanwhile each action names the last message that is
// drawn, so the server refuses one that would go anywhere else.

import { isPassing, json, pauseAfter } from "./api.js";
import { postDecision } from "./approval.js";
import { assistantName, currentAssistant, showAssistantOf } from "./assistants.js";
import { answerOf, lastWith } from "./branches.js";
import { $, announce } from "./dom.js";
import { Draft } from "./draft.js";
import {
  checkToolsState,
  chosenModel,
  loadPreferences,
  resetModel,
  saveTimeZone,
  showModelOf,
} from "./preferences.js";
import { clearProblem, hasProblem, report } from "./problem.js";
import { stopTurn } from "./stop.js";
import { TurnStream } from "./stream.js";

const MOVED_ON = "This conversation has moved on in another tab. Here it is as it stands.";

const runningTurn = ({ turns }) => turns.find((turn) => turn.state === "running");

export class Conversation {
  title;
  #page;
  #leaving = new AbortController();
  #work;
  #live; // The {stream, view} of the turn that is being followed.
  #starting; // Resolves to the stream of a turn that was asked for, until it is followed.
  #endedTurn; // The id of the last turn that was followed to its end.
  #mayBeBehind = false;
  #mustRedraw = false;
  #failures = 0;
  #nextTry;

  /** `id` is undefined until the first message. `page` has the page's parts, and its callbacks. */
  constructor(id, page) {
    this.id = id;
    this.#page = page;
  }

  /** `words` were searched for. The page then opens where they are, on whichever branch. */
  open(words = []) {
    this.setTitle();
    showAssistantOf(undefined);
    resetModel();
    if (!this.id) return this.catchUp();
    this.#inBackground(async () => {
      await Draft.settle();
      let stored = await this.#read();
      if (!runningTurn(stored)) stored = await this.#branchWith(words, stored);
      const shown = this.#show(stored);
      const found = words.map((word) => lastWith(stored.messages, word)).find(Boolean);
      if (found) this.#page.transcript.reveal(`[data-turn="${found.turn}"]`);
      await shown;
    });
  }

  /** End the page's requests for it. The server carries on with its turn. */
  leave() {
    this.#leaving.abort();
    clearTimeout(this.#nextTry);
    this.#live?.stream.close();
  }

  setTitle(title) {
    this.title = title;
    $("title").textContent = title ?? (this.id ? "Loading…" : "New chat");
    $("actions").hidden = !title;
    document.title = title ? `${title} · Toolcrib` : "Toolcrib";
  }

  /** Ask the server how things stand, and draw the conversation again if it differs, or with `redraw`. */
  catchUp({ redraw = false } = {}) {
    this.#mayBeBehind = true;
    this.#mustRedraw ||= redraw;
    if (!this.#live) this.#inBackground(() => this.#compare());
  }

  async send(draft) {
    const { composer, transcript } = this.#page;
    const url = this.id ? `/api/conversations/${this.id}/messages/` : "/api/conversations/";
    const choices = { model: chosenModel(), assistant: this.id ? undefined : assistantName() };
    const message = transcript.lastMessageId;
    let stream, question;
    const post = async ({ text, files, key, repeated }) => {
      // With files, or approvals to withdraw, only the server knows what to draw.
      if (!files.length && !transcript.waiting && !repeated) question = { text, parent: message };
      await saveTimeZone();
      stream = await startTurn(url, { text, ...choices, message, files }, key);
    };
    const posted = draft.send(post).finally(() => composer.draw());
    const sent = posted.catch((error) => {
      if (!error.link) error.about = "draft";
      if (this.#left && !error.uncertain) error.message = `A message that you left was not sent. ${error.message}`;
      throw error;
    });
    await this.#start(
      () => sent.then(() => stream),
      () => question && transcript.begin(stream.turnId, question),
    );
  }

  decide(ids, decision) {
    const { transcript } = this.#page;
    const body = { ...decision, model: chosenModel() };
    const post = () => postDecision(ids, body);
    return this.#start(post, ({ turnId }) => transcript.begin(turnId));
  }

  /** Ask again for a turn's answer. Only the server knows afterwards which version is shown. */
  retry(turnId) {
    const fields = (stored) => ({ answer: answerOf(stored, turnId) });
    return this.#start(() => this.#postFromShown("retry", fields), undefined, true);
  }

  /** Send a new version of the message that began a turn. */
  edit(turnId, { text, files, remove, key }) {
    const fields = ({ messages }) => ({ text, files, remove, edits: messages.find((m) => m.turn === turnId).id });
    return this.#start(() => this.#postFromShown("edit", fields, key));
  }

  /** Show the branch through a message. */
  async step(through) {
    clearProblem();
    try {
      await this.#inOrder(async () => {
        this.#page.transcript.show(await this.#branches("PUT", { through }));
      });
    } catch (error) {
      this.#failed(error);
      throw error;
    }
  }

  /** Stop the turn that is running, or the one that was just asked for. */
  async stop() {
    const stream = this.#live?.stream ?? (await this.#starting);
    if (!stream) return;
    const show = (isHeard) => this.#live?.stream === stream && this.#live.view.showStopping({ isHeard });
    await stopTurn(stream.turnId, () => show(false));
    show(true);
  }

  get #left() {
    return this.#leaving.signal.aborted;
  }

  /** Start a branch. Events don't name every message, so `fieldsFrom(stored)` looks them up. */
  async #postFromShown(action, fieldsFrom, key) {
    const stored = await this.#read();
    if (!this.#page.transcript.endsAs(stored)) throw Object.assign(new Error(MOVED_ON), { status: 409 });
    const body = { ...fieldsFrom(stored), model: chosenModel(), message: stored.messages.at(-1).id };
    return startTurn(`/api/conversations/${this.id}/${action}/`, body, key);
  }

  #branches(method, body) {
    const { signal } = this.#leaving;
    return json(method, `/api/conversations/${this.id}/branches/`, { body, signal });
  }

  /** The conversation on a branch that has the first of the words that its current one lacks. */
  async #branchWith(words, stored) {
    const inTitle = (word) => stored.title.toLowerCase().includes(word.toLowerCase());
    const lacking = words.find((word) => !inTitle(word) && !lastWith(stored.messages, word));
    const found = lacking && lastWith((await this.#branches("GET")).other_messages, lacking);
    return found ? this.#branches("PUT", { through: found.id }) : stored;
  }

  /** One thing at a time: a second approval waits for the first one's turn. */
  #inOrder(action) {
    this.#work = Promise.allSettled([this.#work]).then(action);
    return this.#work;
  }

  /** Do in its turn what nobody waits for. If the server is out of reach, catch up when it is back. */
  #inBackground(action) {
    this.#inOrder(action).catch((error) => {
      if (!isPassing(error)) return report(error);
      if (!this.#failures && !hasProblem()) report(error);
      this.#catchUpLater();
    });
  }

  #catchUpLater() {
    clearTimeout(this.#nextTry);
    if (!this.#left) this.#nextTry = setTimeout(() => this.catchUp(), pauseAfter(this.#failures++));
  }

  async #compare() {
    if (!this.#mayBeBehind || this.#left) return;
    this.#mayBeBehind = false;
    await Draft.settle();
    if (!this.id) return;
    const stored = await this.#read();
    // A turn that could not store its ending looks as if it ran, until the server closes it.
    if (this.#endedTurn && runningTurn(stored)?.id === this.#endedTurn) return this.#catchUpLater();
    this.#failures = 0;
    if (!this.#mustRedraw && this.#page.transcript.matches(stored)) return;
    clearProblem("unconfirmed");
    await this.#show(stored);
  }

  /**
   * Start a turn with `post`, and resolve once the server has accepted it. `append(stream)` may add
   * the turn's view to the page; otherwise the conversation is drawn again around it. With
   * `redraw` it is also drawn again at the turn's end.
   */
  #start(post, append, redraw = false) {
    clearProblem();
    const accepted = this.#inOrder(post);
    const starting = (this.#starting = accepted.catch(() => {}));
    const begin = (stream) =>
      this.#begin(stream, append, redraw).finally(() => {
        stream.close();
        if (this.#starting === starting) this.#starting = undefined;
      });
    this.#inBackground(() => accepted.then(begin, (error) => this.#failed(error)));
    return accepted;
  }

  async #begin(stream, append, redraw) {
    if (this.#left) return this.#page.startedUnseen(stream.conversationId, !this.id);
    this.#leaving.signal.addEventListener("abort", () => stream.close());
    announce("Answering.");
    showModelOf({ model: chosenModel() });
    if (!this.id) {
      showAssistantOf({ assistant: assistantName(), assistant_title: currentAssistant()?.title });
      this.#page.created((this.id = stream.conversationId));
    }
    this.#list(stream.about);
    if (!$("inbox").hidden) this.#page.waiting.check(); // It may withdraw a call on another branch.
    const { transcript } = this.#page;
    if (transcript.lastTurnId === stream.turnId) return; // It is drawn already.
    const view = append?.(stream) ?? transcript.show(await this.#read(), stream.turnId);
    await this.#follow(stream, view, { redraw });
  }

  /** After a lost response or a refusal, only the server knows how things stand. */
  #failed(error) {
    if (!error.uncertain && ![400, 404, 409].includes(error.status)) return;
    if (error.status === 400) loadPreferences().catch(console.warn); // A model or assistant may be gone.
    if (error.status === 409) report(Object.assign(error, { about: "turn" }));
    if (error.uncertain) error.about = "unconfirmed";
    this.#page.catchUp();
  }

  /** Move the conversation to the top of the list, and give a new one its title. */
  #list({ title, updated }) {
    if (!this.title) this.setTitle(title);
    const assistant_title = currentAssistant()?.title;
    this.#page.sidebar.moveToTop({ id: this.id, title: this.title, updated, assistant_title });
  }

  async #read() {
    const { signal } = this.#leaving;
    try {
      const stored = await json("GET", `/api/conversations/${this.id}/`, { signal });
      this.setTitle(stored.title);
      showAssistantOf(stored);
      showModelOf(stored);
      return stored;
    } catch (error) {
      if (error.status === 404) this.#page.missing();
      signal.throwIfAborted();
      throw error;
    }
  }

  /** Draw the stored conversation, and follow its running turn if it has one. */
  async #show(stored) {
    const running = runningTurn(stored);
    this.#mustRedraw = false;
    const view = this.#page.transcript.show(stored, running?.id);
    if (view) await this.#follow(new TurnStream(running.id), view, { redraw: Boolean(running.replaces) });
  }

  async #follow(stream, view, { redraw }) {
    const { composer, transcript } = this.#page;
    this.#mustRedraw ||= redraw;
    this.#live = { stream, view };
    composer.running = true;
    try {
      for await (const event of stream.events()) {
        view.apply(event);
        this.#mustRedraw ||= event.type === "MESSAGES_SNAPSHOT";
        // Events tell all that happened only if the turn ends well.
        this.#mayBeBehind ||= event.type === "RUN_ERROR" || event.outcome?.type === "cancelled";
        if (event.name === "toolcrib.selection") checkToolsState(event.value.tools_on);
        if (event.type === "RUN_ERROR") announce(event.message);
        if (event.type === "RUN_FINISHED" && !transcript.waiting) announce(view.text || "Finished.");
      }
    } finally {
      this.#live = undefined;
      if (!this.#left) composer.running = false;
    }
    clearProblem("turn");
    this.#endedTurn = stream.turnId;
    if (this.#mayBeBehind || this.#mustRedraw) this.catchUp();
  }
}

/** Post as JSON or, with files, as a form to the address that takes them. */
function startTurn(url, { files = [], ...fields }, key) {
  if (!files.length) return TurnStream.start(url, fields, key);
  const form = new FormData();
  for (const [name, values] of Object.entries({ ...fields, files })) {
    for (const value of [values].flat()) if (value) form.append(name, value);
  }
  return TurnStream.start(`${url}attachments/`, form, key);
}
