// The read-only page of a shared conversation.

import { json } from "../api.js";
import { $, fill } from "../dom.js";
import { Draft } from "../draft.js";
import { report } from "../problem.js";
import { drawMessages, filesIn } from "./snapshot.js";

const address = `/api/shares/${$("app").dataset.share}/`;

function show({ title, owner, created, with_results: withResults, messages }) {
  for (const file of filesIn(messages)) file.url = `${address}attachments/${file.id}/`;
  const when = new Date(created).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  document.title = `${title} · Toolcrib`;
  $("heading").textContent = title;
  $("summary").textContent = `A snapshot that ${owner} shared on ${when}. ${withResults ? "" : "Results and files are left out."}`;
  fill($("turns"), ...drawMessages(messages));
  $("onward").hidden = !messages[0]?.text;
  $("start").onclick = () => startFrom(messages[0].text);
}

/** Open a new chat with this text in its box, after any that was already typed there. */
function startFrom(text) {
  const draft = Draft.of();
  if (!draft.text.includes(text)) draft.change({ text: [draft.text, text].filter(Boolean).join("\n") });
  location.assign("/");
}

json("GET", address).then(show, (error) => {
  $("summary").hidden = true;
  report(error);
});
