// The open conversation: drawing what is stored, starting turns and following them.

import { json, request } from "./api.js";
import { postDecision } from "./approval.js";
import { $, announce } from "./dom.js";
import { checkToolsState, chosenModel, pickModel, saveTimeZone } from "./preferences.js";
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

  open() {
    this.setTitle();
    if (!this.id) return pickModel();
    this.#inOrder(async () => {
      const stored = await this.#read();
      pickModel(stored.model);
      await this.#show(stored);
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
    const model = chosenModel();
    let stream, question;
    const post = async ({ text, files, key, repeated }) => {
      // With files, or approvals to withdraw, only the server knows what to draw.
      if (!files.length && !transcript.waiting && !repeated) question = { text };
      await saveTimeZone();
      stream = await (files.length
        ? TurnStream.start(`${url}attachments/`, multipart({ text, model }, files), key)
        : TurnStream.start(url, { text, model }, key));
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

  retry() {
    const [shown, model] = [this.#page.transcript.lastTurnId, chosenModel()];
    return this.#start(async () => {
      // Events don't name every message, so the last one is read, if its turn is the one shown.
      const { turns, messages } = await this.#read();
      if (turns.at(-1).id !== shown) throw Object.assign(new Error(MOVED_ON), { status: 409 });
      const body = { model, message: messages.at(-1).id };
      return TurnStream.start(`/api/conversations/${this.id}/retry/`, body);
    });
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

  /** One thing at a time: a second approval waits for the first one's turn. */
  #inOrder(action) {
    this.#work = Promise.allSettled([this.#work]).then(action);
    return this.#work;
  }

  /**
   * Start a turn with `post`, and resolve once the server has accepted it. `append(stream)` may add
   * the turn's view to the page; otherwise the conversation is drawn again around it.
   */
  #start(post, append) {
    clearProblem();
    const accepted = this.#inOrder(post);
    const begin = (stream) => this.#begin(stream, append);
    this.#inOrder(() => accepted.then(begin, (error) => this.#failed(error))).catch(report);
    return accepted;
  }

  async #begin(stream, append) {
    if (this.#left) {
      stream.close();
      return this.#page.startedAfterLeaving(this.id, stream.conversationId);
    }
    this.#leaving.signal.addEventListener("abort", () => stream.close());
    announce("Answering.");
    if (!this.id) this.#page.created((this.id = stream.conversationId));
    this.#list().catch(report);
    const { transcript } = this.#page;
    if (transcript.lastTurnId === stream.turnId) return stream.close(); // It is drawn already.
    const view = append?.(stream) ?? transcript.show(await this.#read(), stream.turnId);
    await this.#follow(stream, view);
  }

  /** After a lost response or a conflict, only the server knows how things stand. */
  #failed(error) {
    if (!error.uncertain && error.status !== 409 && error.status !== 404) return;
    if (error.status === 409) report(Object.assign(error, { about: "turn" }));
    if (error.uncertain) error.about = "unconfirmed";
    if (!this.#left) this.catchUp();
    if (!this.id) this.#page.sidebar.refresh().catch(console.warn);
  }

  /** Move the conversation to the top of the list, which also gives a new one its title. */
  async #list() {
    const rows = await this.#page.sidebar.refresh().catch(() => []);
    if (this.title || this.#left) return;
    const row = rows.find(({ id }) => id === this.id);
    if (row) this.setTitle(row.title);
    else await this.#read(); // A search hides it.
  }

  async #read() {
    const { signal } = this.#leaving;
    try {
      const stored = await json("GET", `/api/conversations/${this.id}/`, { signal });
      this.setTitle(stored.title);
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
    if (view) await this.#follow(new TurnStream(running.id), view);
  }

  async #follow(stream, view) {
    const { composer, transcript } = this.#page;
    let incomplete = false; // Whether more has changed than the events told.
    this.#live = { stream, view };
    composer.running = true;
    try {
      for await (const event of stream.events()) {
        view.apply(event);
        const cancelled = event.outcome?.type === "cancelled";
        incomplete ||= event.type === "MESSAGES_SNAPSHOT";
        // Stopping withdraws every approval, but a turn tells only of its own calls.
        incomplete ||= cancelled && transcript.waiting;
        // When another attempt at an answer fails or is stopped, the earlier answer comes back.
        incomplete ||= !view.hasQuestion && (cancelled || event.type === "RUN_ERROR");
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

function multipart({ text, model }, files) {
  const form = new FormData();
  form.append("text", text);
  if (model) form.append("model", model);
  for (const file of files) form.append("files", file);
  return form;
}
