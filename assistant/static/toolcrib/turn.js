// One turn on the page, drawn the same way from stored messages and from live events.

import { Answer } from "./answer.js";
import { filesFrom } from "./branches.js";
import { CallCard, batchCard } from "./call.js";
import { armLater } from "./clicks.js";
import { copyButton, el, fill, icon, iconButton, number } from "./dom.js";
import { SelectionCard } from "./selection.js";
import { questionView, stepper } from "./versions.js";

// The page's copy of `dollars` in tools/money.py: cents, or three significant digits if finer.
function dollars(amount) {
  const maximumFractionDigits = Math.max(2, 2 - Math.floor(Math.log10(amount)));
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits });
}

function usageText({ input_tokens, cached_tokens, output_tokens, cost, usage_is_estimate }) {
  if (!input_tokens) return "";
  const cached = cached_tokens ? ` (${number(cached_tokens)} cached)` : "";
  const price = Number(cost) ? ` · ${dollars(Number(cost))}` : "";
  const about = usage_is_estimate ? "About " : "";
  return `${about}${number(input_tokens)} tokens in${cached} · ${number(output_tokens)} out${price}`;
}

export class TurnView {
  answers = new Map(); // By message id.
  #thoughts = new Map();
  #replies = new Set();
  #called = new Set();
  #output = el("div.output", el("h2.unseen", "Assistant"));
  #ending = el("div.ending");
  #reading = el("p.muted.reading");
  #batch = el("div");
  #selection;
  #usage;
  #stepper; // For its last reply that has other versions.

  /** `transcript` has the conversation's `calls` by id, and the user's actions. */
  constructor(transcript, id) {
    this.id = id;
    this.transcript = transcript;
    this.node = el("article.turn", { ariaBusy: "true" }, this.#output, this.#ending);
    this.node.dataset.turn = id;
  }

  showQuestion(message) {
    this.node.prepend(questionView(message, this.id, this.transcript));
  }

  showStored(turn, replies, { keptEarlier }) {
    if (keptEarlier) this.#output.append(el("p.muted.kept", "The earlier answer was kept."));
    else if (turn.selection) this.#select(turn.selection);
    for (const text of turn.notices) this.#notice(text);
    const lastForked = replies.findLast((reply) => reply.versions.length);
    for (const reply of replies) {
      const { id, reasoning, text, calls } = reply;
      this.#replies.add(id);
      if (reasoning) this.#think(id).append(reasoning);
      if (text) this.#answer(id, text);
      for (const call of calls) this.#call(call).update(call);
      const arrows = stepper(reply, this.transcript.step);
      if (reply === lastForked) this.#stepper = arrows;
      else if (arrows) this.#output.append(arrows);
    }
    this.#usage = turn;
    this.end(turn.error);
  }

  apply(event) {
    const { messageId, toolCallId, delta, value } = event;
    this.#reading.remove();
    if (!["toolcrib.call", "toolcrib.progress"].includes(event.name) && event.type !== "TOOL_CALL_RESULT") this.#batch.remove();
    switch (event.type === "CUSTOM" ? event.name : event.type) {
      case "toolcrib.selection":
        return this.#select(value);
      case "toolcrib.reading":
        return this.#showReading(value);
      case "toolcrib.notice":
        return this.#notice(value.text);
      case "toolcrib.usage":
        // After a retry that came to nothing, the branch ends at an answer that is not drawn yet.
        if (!value.replaces) this.transcript.lastMessageId = value.last_message;
        return (this.#usage = value);
      case "toolcrib.call":
        this.transcript.addFiles(filesFrom(value));
        return this.#call(value).update(value);
      case "toolcrib.sending":
        return this.#showSending(value);
      case "toolcrib.progress":
        return this.transcript.calls.get(value.id)?.showProgress(value);
      case "toolcrib.reasoning": // What has streamed as the answer was the model's reasoning.
        this.answers.get(value.id)?.node.remove();
        this.answers.delete(value.id);
        return this.#think(value.id).append(value.text);
      case "REASONING_MESSAGE_CONTENT":
        return this.#think(messageId).append(delta);
      case "TEXT_MESSAGE_CONTENT":
        this.#replies.add(messageId);
        return this.#answer(messageId).write(delta);
      case "TEXT_MESSAGE_END":
        return this.answers.get(messageId)?.end();
      case "TOOL_CALL_START":
        this.#replies.add(event.parentMessageId);
        return this.#call({ id: toolCallId, name: event.toolCallName });
      case "TOOL_CALL_ARGS":
        return this.transcript.calls.get(toolCallId).write(delta);
      case "TOOL_CALL_END":
        return this.transcript.calls.get(toolCallId).endWriting();
      case "RUN_FINISHED":
      case "RUN_ERROR":
        for (const answer of this.answers.values()) answer.end();
        return this.end(event.message);
    }
  }

  get text() {
    return Array.from(this.answers.values(), (answer) => answer.text).join("\n\n");
  }

  /** Say whether Stop was heard. The turn may take a while to end, as a write is never cut short. */
  showStopping({ isHeard }) {
    if (this.node.ariaBusy !== "true") return;
    const busy = [...this.transcript.calls.values()].some((call) => call.state === "running");
    const why = busy ? " A change that was already sent is left to finish." : "";
    const text = isHeard ? `Stopping…${why}` : "Stop will be sent as soon as the server can be reached.";
    if (this.#ending.textContent !== text) fill(this.#ending, el("span.muted", { role: "status" }, text));
  }

  end(error) {
    const retry = (click) => this.transcript.retry(click.currentTarget, this.id);
    const stopped = this.#usage?.state === "cancelled";
    const failed = error && !stopped;
    const again = failed
      ? el("button.retry", { onclick: retry }, icon("retry"), "Try again")
      : iconButton("retry", "Answer again", retry);
    armLater(again);
    const footer = el(
      "footer",
      this.#stepper,
      this.answers.size && copyButton("Copy answer", () => this.text),
      !failed && el("span.retry", again),
      stopped && el("span.badge.neutral", "Stopped"),
      this.#usage && el("span", usageText(this.#usage)),
    );
    fill(this.#ending, failed && el("p.note.error", el("span", error), again), footer);
    this.node.ariaBusy = "false";
    this.#selection?.refresh();
  }

  #select(card) {
    const facts = () => ({
      usage: this.#usage,
      rounds: this.#replies.size || 1,
      called: this.#called,
    });
    this.#selection = new SelectionCard(card, facts);
    this.#output.firstChild.after(this.#selection.node);
  }

  #showSending({ id, done, total }) {
    const card = this.transcript.calls.get(id);
    card?.markSent();
    if (card && total > 1) this.#output.append(fill(this.#batch, batchCard({ name: card.name, done, total })));
  }

  /** A local model can take a minute to read the prompt, before it writes anything. */
  #showReading({ read, total }) {
    const bar = el("progress", { max: total, value: read, ariaLabel: "Reading" });
    fill(this.#reading, bar, ` The model is reading: ${number(read)} of ${number(total)} tokens.`);
    this.#output.append(this.#reading);
  }

  #notice(text) {
    this.#output.append(el("p.note.warning", text));
  }

  #think(id) {
    if (!this.#thoughts.has(id)) {
      this.#thoughts.set(id, el("p.plain", { dir: "auto" }));
      this.#output.append(
        el("details.reasoning", el("summary", "Reasoning"), this.#thoughts.get(id)),
      );
    }
    return this.#thoughts.get(id);
  }

  #answer(id, text) {
    if (!this.answers.has(id)) {
      this.answers.set(id, new Answer(text, this.transcript.files));
      this.#output.append(this.answers.get(id).node);
    }
    return this.answers.get(id);
  }

  /** A call's card, which is in an earlier turn if this one began with its approval. */
  #call(call) {
    const { calls } = this.transcript;
    if (!calls.has(call.id)) {
      calls.set(call.id, new CallCard(call, this.transcript));
      this.#output.append(calls.get(call.id).node, calls.get(call.id).returned);
      this.#called.add(call.name);
      this.#selection?.refresh();
    }
    return calls.get(call.id);
  }
}
