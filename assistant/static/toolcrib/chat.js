// The page's entry point: which conversation is open, and the turn that runs in it.

import { json, request, turnEvents } from "./api.js";
import { Composer } from "./composer.js";
import { $, announce, report } from "./dom.js";
import { chosenModel, loadPreferences, pickModel } from "./preferences.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

// The open conversation: {id, title, turnId, work, leaving}. Leaving it aborts the page's
// requests for it, but never its turn, which the server carries on with.
let here;

const transcript = new Transcript({ decide, retry });
const composer = new Composer({ send, stop });
const sidebar = new Sidebar({
  renamed: (id, title) => id === here.id && setTitle(title),
  deleted: (id) => id === here.id && go("/"),
});

function setTitle(title) {
  here.title = title;
  $("title").textContent = title ?? (here.id ? "Loading…" : "New chat");
  $("actions").hidden = !title;
  document.title = title ? `${title} · Toolcrib` : "Toolcrib";
}

function go(path) {
  if (path !== location.pathname) history.pushState(null, "", path);
  sidebar.closeOnPhone();
  open();
}

async function open() {
  here?.leaving.abort();
  here = { id: idInAddress(), leaving: new AbortController() };
  report();
  setTitle();
  composer.running = false;
  transcript.clear();
  sidebar.select(here.id);
  composer.switchTo(here.id);
  $("welcome").hidden = Boolean(here.id);
  if (!here.id) return pickModel();
  try {
    await (here.work = resume());
  } catch (error) {
    if (error.status !== 404) throw error;
    history.replaceState(null, "", "/");
    open();
    report(
      new Error("That conversation was deleted, or isn't yours. You can start a new one here."),
    );
  }
}

/** One thing at a time in a conversation: a second approval waits for the first one's turn. */
function inOrder(action) {
  here.work = Promise.allSettled([here.work]).then(action);
  return here.work;
}

function idInAddress() {
  return location.pathname.match(/^\/c\/([^/]+)/)?.[1];
}

/** Draw the conversation as it is stored. Gives the view of turn `liveId`, or of a running one. */
async function load(liveId) {
  const { signal } = here.leaving;
  const conversation = await json("GET", `/api/conversations/${here.id}/`, { signal });
  here.turnId = liveId ?? conversation.turns.find((turn) => turn.state === "running")?.id;
  setTitle(conversation.title);
  pickModel(conversation.model);
  return transcript.show(conversation, here.turnId, signal);
}

async function resume() {
  const view = await load();
  if (view) await follow({ view });
}

/**
 * Show a turn's events until it ends: either in the `view` of a stored turn, or from the
 * `response` that has just started one. `stale` says that starting it changed what is stored.
 */
async function follow({ view, response, question, stale }) {
  const { signal } = here.leaving;
  let lostEvents = false;
  composer.running = true;
  try {
    for await (const event of turnEvents({ turnId: here.turnId, response, signal })) {
      if (event.type === "RUN_STARTED" && !view) {
        started(event);
        view = stale ? await load(event.runId) : transcript.begin(question);
      }
      lostEvents ||= event.type === "MESSAGES_SNAPSHOT";
      view?.apply(event);
      // Stopping withdraws every approval, but a turn tells only of its own calls.
      lostEvents ||= event.outcome?.type === "cancelled" && transcript.waiting;
      if (event.type === "RUN_ERROR") announce(event.message);
      if (event.type === "RUN_FINISHED" && !transcript.waiting) announce(view?.text || "Finished.");
    }
  } finally {
    if (!signal.aborted) {
      here.turnId = undefined;
      composer.running = false;
    }
  }
  if (lostEvents) await resume();
}

function started({ threadId, runId }) {
  here.turnId = runId;
  announce("Answering.");
  $("welcome").hidden = true;
  if (!here.id) {
    here.id = threadId;
    history.replaceState(null, "", `/c/${threadId}/`);
    composer.moveTo(threadId);
    sidebar.select(threadId);
  }
  sidebar.refresh().then((rows) => {
    const row = rows.find(({ id }) => id === here.id);
    if (row) setTitle(row.title);
  });
}

/** Start a turn. Resolves once the server has accepted it. */
function start(url, body, options) {
  const { signal } = here.leaving;
  report();
  // Not abortable until accepted: a message that was sent must not be lost by a click elsewhere.
  const stream = new AbortController();
  const accepted = inOrder(() => request("POST", url, { body, signal: stream.signal }));
  inOrder(async () => {
    const [{ value: response, reason: refusal }] = await Promise.allSettled([accepted]);
    if (signal.aborted) {
      stream.abort();
      await sidebar.refresh();
    } else if (response) {
      signal.addEventListener("abort", () => stream.abort());
      await follow({ response, ...options });
    } else if (refusal.status === 409) {
      report(refusal);
      await resume(); // Another tab has acted.
    }
  }).catch(complain);
  return accepted;
}

function send({ text, files }) {
  const url = here.id ? `/api/conversations/${here.id}/messages/` : "/api/conversations/";
  const model = chosenModel();
  // A new message withdraws waiting approvals.
  if (!files.length)
    return start(url, { text, model }, { question: { text }, stale: transcript.waiting });
  const form = new FormData();
  form.append("text", text);
  if (model) form.append("model", model);
  for (const file of files) form.append("files", file);
  return start(`${url}attachments/`, form, { stale: true });
}

function decide(id, decision) {
  return start(`/api/approvals/${id}/`, decision);
}

async function retry({ currentTarget: button }) {
  composer.focus();
  button.disabled = true;
  const url = `/api/conversations/${here.id}/retry/`;
  await start(url, { model: chosenModel() }, { stale: true }).catch((error) => {
    button.disabled = false;
    throw error;
  });
}

async function stop() {
  if (here.turnId) await request("POST", `/api/turns/${here.turnId}/cancel/`);
}

function complain(error) {
  if (error.name !== "AbortError") report(error);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
addEventListener("popstate", () => idInAddress() !== here.id && open());
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-open]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.pathname);
});
addEventListener("keydown", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  const key = `${event.shiftKey ? "shift+" : ""}${event.key.toLowerCase()}`;
  const action = { k: () => sidebar.search(), "shift+o": () => go("/") }[key];
  if (!action) return;
  event.preventDefault();
  action();
});
$("actions").onclick = () => sidebar.aimMenu($("actions"), here);

open();
loadPreferences();
sidebar.refresh();
