// A shared snapshot's messages, drawn the same in its preview and on its page. Nothing in them acts.

import { Answer } from "../answer.js";
import { argumentFields, visible } from "../arguments.js";
import { badge } from "../call.js";
import { count, el, icon } from "../dom.js";
import { fileItem } from "../files.js";

const ENDINGS = {
  running: "The answer was still being written.",
  cancelled: "The answer was stopped.",
  failed: "The answer failed.",
};

export const filesIn = (messages) =>
  messages.flatMap(({ attachments, calls }) => [...attachments, ...calls.flatMap((call) => call.files)]);

/** The elements for these messages. With `open`, calls show their arguments and results at once. */
export function drawMessages(messages, { open = false } = {}) {
  const files = new Map(filesIn(messages).map((file) => [file.handle, file]));
  return messages.flatMap((message) => [
    message.role === "user" ? question(message) : reply(message, files, open),
    ENDINGS[message.turn_state] && el("p.muted", ENDINGS[message.turn_state]),
  ]);
}

const fileList = (files) => el("ul.files", ...files.map((file) => fileItem(file)));

function question({ text, attachments, attachments_left_out: leftOut }) {
  return el(
    "div.question",
    el("h2.unseen", "Request"),
    fileList(attachments),
    leftOut && el("p.muted", `${count(leftOut, "file")} not shared`),
    text && el("p.bubble", { dir: "auto" }, text),
  );
}

function reply({ text, calls }, files, open) {
  const cards = calls.flatMap((call) => [card(call, open), fileList(call.files)]);
  return el("div.output", el("h2.unseen", "Assistant"), text && new Answer(text, files).node, ...cards);
}

function card({ name, state, arguments_text: given, result }, open) {
  const status = Object.assign(el("span"), badge(state));
  if (state === "waiting") status.textContent = "Was waiting for approval";
  const heading = [icon("tool"), el("b", visible(name)), status];
  if (!given && !result) return el("div.call", el("div", ...heading));
  const body = el("div.body", argumentFields(given), result && el("div.result", el("pre", { tabIndex: 0 }, result)));
  return el("details.call", { open }, el("summary", ...heading), body);
}
