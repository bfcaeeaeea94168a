// The open conversation: drawing what is stored, starting turns and following them.

import { json, request } from "./api.js";
import { postDecision } from "./approval.js";
import { assistantName, currentAssistant, showAssistantOf } from "./assistants.js";
import { answerOf, lastWith } from "./branches.js";
import { $, announce } from "./dom.js";
import {
  checkToolsState,
  chosenModel,
  loadPreferences,
  resetModel,
  saveTimeZone,
  showModelOf,
} from "./preferences.js";
import { clearProblem, report } from "./problem.js";
import { TurnStream } from "./stream.js";

const MOVED_ON = "This conversation has moved on in another tab. Here it is as it stands.";

const runningTurn = ({ turns }) => turns.find((turn) => turn.state === "running");

export class Conversation {
  title;
  #page;
  #leaving = new AbortController();
  #work;
  #live; // The {stream, view} of the turn that is being followed.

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
    if (!this.id) return;
    this.#inOrder(async () => {
      let stored = await this.#read();
      if (!runningTurn(stored)) stored = await this.#branchWith(words, stored);
      const shown = this.#show(stored);
      const found = words.map((word) => lastWith(stored.messages, word)).find(Boolean);
      if (found) this.#page.transcript.reveal(`[data-turn="${found.turn}"]`);
      await shown;
    }).catch(report);
  }

  /** End the page's requests for it. The server carries on with its turn. */
  leave() {
    this.#leaving.abort();
    this.#live?.stream.close();
  }

  setTitle(title) {
    this.title = title;
    $("title").textContent = title ?? (this.id ? "Loading…" : "New chat");
    $("actions").hidden = !title;
    document.title = title ? `${title} · Toolcrib` : "Toolcrib";
  }

  /** Ask the server how the conversation stands, and draw it again if the page is behind. */
  catchUp() {
    if (!this.id || this.#live) return;
    this.#inOrder(async () => {
      const stored = await this.#read();
      if (this.#page.transcript.matches(stored)) return;
      clearProblem("unconfirmed");
      await this.#show(stored);
    }).catch(report);
  }

  async send(draft) {
    const { transcript } = this.#page;
    const url = this.id ? `/api/conversations/${this.id}/messages/` : "/api/conversations/";
    const choices = { model: chosenModel(), assistant: this.id ? undefined : assistantName() };
    let stream, question;
    const post = async ({ text, files, key, repeated }) => {
      // With files, or approvals to withdraw, only the server knows what to draw.
      if (!files.length && !transcript.waiting && !repeated) question = { text, parent: transcript.lastMessageId };
      await saveTimeZone();
      const body = { text, ...choices, message: transcript.lastMessageId };
      stream = await startTurn(url, { ...body, files }, key);
    };
    const sent = draft.send(post, transcript.lastTurnId).catch((error) => {
      if (!error.link) error.about = "draft";
      if (this.#left) error.message = `A message that you left was not sent. ${error.message}`;
      throw error;
    });
    await this.#start(
      () => sent.then(() => stream),
      () => question && transcript.begin(stream.turnId, question),
    );
  }

  decide(ids, decision) {
    const { transcript } = this.#page;
    const post = () => postDecision(ids, decision);
    return this.#start(post, ({ turnId }) => transcript.begin(turnId));
  }

  /** Ask again for a turn's answer. Only the server knows afterwards which version is shown. */
  retry(turnId) {
    const fields = (stored) => ({ answer: answerOf(stored, turnId) });
    return this.#start(() => this.#postFromShown("retry", fields), undefined, true);
  }

  /** Send a new version of the message that began a turn. */
  edit(turnId, version) {
    const fields = ({ messages }) => ({ ...version, edits: messages.find((m) => m.turn === turnId).id });
    return this.#start(() => this.#postFromShown("edit", fields));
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

  async stop() {
    if (!this.#live) return;
    const { stream, view } = this.#live;
    await request("POST", `/api/turns/${stream.turnId}/cancel/`);
    view.showStopping();
  }

  get #left() {
    return this.#leaving.signal.aborted;
  }

  /** Start a branch. Events don't name every message, so `fieldsFrom(stored)` looks them up. */
  async #postFromShown(action, fieldsFrom) {
    const stored = await this.#read();
    if (!this.#page.transcript.endsAs(stored)) throw Object.assign(new Error(MOVED_ON), { status: 409 });
    const body = { ...fieldsFrom(stored), model: chosenModel(), message: stored.messages.at(-1).id };
    return startTurn(`/api/conversations/${this.id}/${action}/`, body);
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

  /**
   * Start a turn with `post`, and resolve once the server has accepted it. `append(stream)` may add
   * the turn's view to the page; otherwise the conversation is drawn again around it. With
   * `redraw` it is also drawn again at the turn's end.
   */
  #start(post, append, redraw = false) {
    clearProblem();
    const accepted = this.#inOrder(post);
    const begin = (stream) => this.#begin(stream, append, redraw);
    this.#inOrder(() => accepted.then(begin, (error) => this.#failed(error))).catch(report);
    return accepted;
  }

  async #begin(stream, append, redraw) {
    if (this.#left) {
      stream.close();
      return this.#page.startedAfterLeaving(this.id, stream.conversationId);
    }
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
    if (transcript.lastTurnId === stream.turnId) return stream.close(); // It is drawn already.
    const view = append?.(stream) ?? transcript.show(await this.#read(), stream.turnId);
    await this.#follow(stream, view, { redraw });
  }

  /** After a lost response or a refusal, only the server knows how things stand. */
  #failed(error) {
    if (!error.uncertain && ![400, 404, 409].includes(error.status)) return;
    if (error.status === 400) loadPreferences().catch(console.warn); // A model or assistant may be gone.
    if (error.status === 409) report(Object.assign(error, { about: "turn" }));
    if (error.uncertain) error.about = "unconfirmed";
    if (!this.#left) this.catchUp();
    if (!this.id) this.#page.sidebar.refresh().catch(console.warn);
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
      this.#page.composer.reconcile(stored);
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
    const view = this.#page.transcript.show(stored, running?.id);
    if (view) await this.#follow(new TurnStream(running.id), view, { redraw: Boolean(running.replaces) });
  }

  async #follow(stream, view, { redraw }) {
    const { composer, transcript } = this.#page;
    let incomplete = redraw; // Whether more has changed than the events told.
    this.#live = { stream, view };
    composer.running = true;
    try {
      for await (const event of stream.events()) {
        view.apply(event);
        const cancelled = event.outcome?.type === "cancelled";
        incomplete ||= event.type === "MESSAGES_SNAPSHOT";
        // Stopping withdraws every approval, but a turn tells only of its own calls.
        incomplete ||= cancelled && transcript.waiting;
        if (event.name === "toolcrib.selection") checkToolsState(event.value.tools_on);
        if (event.type === "RUN_ERROR") announce(event.message);
        if (event.type === "RUN_FINISHED" && !transcript.waiting) announce(view.text || "Finished.");
      }
    } finally {
      this.#live = undefined;
      if (!this.#left) composer.running = false;
    }
    clearProblem("turn");
    if (!incomplete) return;
    const stored = await this.#read();
    // A turn that could not store its ending looks as if it ran, and would only fail again.
    if (runningTurn(stored)?.id !== stream.turnId) await this.#show(stored);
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
