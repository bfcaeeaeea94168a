// Starting a turn and hearing its events, over a connection that may drop or fall silent.

import { SILENCE_MS, connectionError, isPassing, pauseAfter, request } from "./api.js";
import { sleep } from "./dom.js";
import { report } from "./problem.js";

const ATTEMPTS = 3;
const UPLOAD_MS = 600_000; // Until files have gone up and been read, the server says nothing.
const UNCONFIRMED =
  "The server can't be reached, and may not have heard you. Trying again won't do it twice.";

/** An idempotency key. `crypto.randomUUID` is missing from pages served over plain HTTP. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class TurnStream {
  #closing = new AbortController();
  #connection;
  #lastId;

  constructor(turnId) {
    this.turnId = turnId;
  }

  /**
   * Post what starts a turn, and resolve once the server has named it. If the answer is lost, the
   * request is repeated: its key makes the server answer with the turn that it already started.
   */
  static async start(url, body, key = newKey()) {
    const stream = new TurnStream();
    const wait = body instanceof FormData ? UPLOAD_MS : SILENCE_MS;
    const options = { body, wait, headers: { "Idempotency-Key": key } };
    for (let attempt = 1; ; attempt++) {
      try {
        stream.#connection = stream.#connect("POST", url, options);
        const { value: first } = await stream.#connection.next();
        if (!first.runId) throw connectionError();
        const { runId: turnId, threadId: conversationId, metadata: about } = first;
        return Object.assign(stream, { turnId, conversationId, about });
      } catch (error) {
        if (!error.uncertain) throw error;
        if (attempt === ATTEMPTS) throw error.status ? error : connectionError(UNCONFIRMED);
        await sleep(400 * attempt);
      }
    }
  }

  /** Stop listening. The turn goes on. */
  close() {
    this.#closing.abort();
  }

  /** Yields the events to the last, going on from where it was whenever the connection fails. */
  async *events() {
    const url = `/api/turns/${this.turnId}/events/`;
    for (let failures = 0; ; failures++) {
      const headers = this.#lastId ? { "Last-Event-ID": this.#lastId } : {};
      this.#connection ??= this.#connect("GET", url, { headers });
      try {
        for await (const event of this.#connection) {
          this.#closing.signal.throwIfAborted();
          failures = 0;
          yield event;
          if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") return;
        }
      } catch (error) {
        if (!isPassing(error)) throw error;
        const why = error.status === 429 ? error.message : "The connection dropped.";
        report({ message: `${why} Reconnecting…`, about: `GET ${url}` });
      }
      this.#connection = null;
      await sleep(pauseAfter(failures));
    }
  }

  /** The events of one response. It throws at the response's end, which the last event precedes. */
  async *#connect(method, url, options) {
    const { signal } = this.#closing;
    const response = await request(method, url, { ...options, signal });
    let id, data;
    for await (const line of linesOf(response, signal)) {
      if (line.startsWith("id:")) id = line.slice(3).trim();
      else if (line.startsWith("data:")) data = line.slice(5);
      else if (!line && data) {
        this.#lastId = id ?? this.#lastId;
        yield JSON.parse(data);
        data = null;
      }
    }
    signal.throwIfAborted();
    throw connectionError();
  }
}

/** Yields a response's lines until it ends, breaks, falls silent or is aborted. */
async function* linesOf(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {}); // It fails if the connection already has.
  signal.addEventListener("abort", hangUp);
  for (let unfinished = ""; ;) {
    const timer = setTimeout(hangUp, SILENCE_MS);
    const { value } = await reader.read().catch(() => ({}));
    clearTimeout(timer);
    if (value === undefined) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield* lines;
  }
}
