// The page's entry point: its parts, and which conversation is open.

import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { $, announce, debounced } from "./dom.js";
import { Draft } from "./draft.js";
import { loadPreferences, saveTimeZone } from "./preferences.js";
import { clearProblem, report } from "./problem.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { WaitingCalls } from "./waiting.js";

const MISSING = "That conversation was deleted, or isn't yours. You can start a new one here.";
let here;

const transcript = new Transcript({ decide, waitingChanged: (waits) => waiting.changed(waits), retry, edit, step });
const waiting = new WaitingCalls(transcript, () => here);
const composer = new Composer({ send: (draft) => here.send(draft), stop: () => here.stop() });
const sidebar = new Sidebar({
  renamed: (id, title) => id === here.id && here.setTitle(title),
  deleted: (id) => id === here.id && go("/"),
});
const page = { transcript, composer, sidebar, waiting, created, missing, startedUnseen, catchUp };

function idInAddress() {
  return location.pathname.match(/^\/c\/([^/]+)/)?.[1];
}

function go(path, words) {
  if (path !== location.pathname) history.pushState(null, "", path);
  sidebar.closeOnPhone();
  open(words);
}

function open(words) {
  here?.leave();
  here = new Conversation(idInAddress(), page);
  clearProblem();
  transcript.clear();
  sidebar.select(here.id);
  composer.switchTo(here.id);
  composer.running = false;
  $("welcome").hidden = Boolean(here.id);
  here.open(words);
}

/** The new conversation on the page has been stored, and has an id. */
function created(id) {
  history.replaceState(null, "", `/c/${id}/`);
  $("welcome").hidden = true;
  composer.moveTo(id);
  sidebar.select(id);
}

/** The open conversation is not on the server. What was typed for it is kept. */
function missing() {
  composer.rescueText();
  history.replaceState(null, "", "/");
  open();
  sidebar.refresh();
  report(new Error(MISSING));
}

/** A turn began in the conversation `id` without the page following it. `isNew` if it began that too. */
function startedUnseen(id, isNew) {
  sidebar.refresh();
  composer.draw();
  if (id && here.id === id) here.catchUp({ redraw: true });
  else if (id && isNew && !here.id) {
    created(id);
    open();
  }
}
Draft.onArrival = (draft, id) => startedUnseen(id, draft === Draft.of());

function catchUp() {
  here.catchUp();
}

async function decide(ids, body) {
  await here.decide(ids, body);
  $("scroller").focus({ preventScroll: true });
}

async function retry(button, turnId) {
  composer.focus();
  button.disabled = true;
  await here.retry(turnId).finally(() => (button.disabled = false));
}

async function edit(turnId, version) {
  await here.edit(turnId, version);
  composer.focus();
}

/** Show another version of a message, with its arrows where they were and still in focus. */
async function step(id, stepper, arrowName) {
  const { top } = stepper.getBoundingClientRect();
  await here.step(id);
  const arrows = transcript.reveal(`[data-first="${stepper.dataset.first}"]`, top);
  const arrow = arrows?.querySelector(`[name=${arrowName}]:enabled`) ?? arrows?.querySelector(":enabled");
  arrow?.focus({ preventScroll: true });
  if (arrows) announce(`Version ${arrows.textContent.replace("/", "of")}.`);
}

async function refreshAccount() {
  await Promise.all([sidebar.refresh(), loadPreferences().then(saveTimeZone)]);
}

// While the tab was out of use, anything may have been changed in another.
const returned = debounced(() => {
  if (document.hidden) return;
  catchUp();
  waiting.check();
  refreshAccount();
});
for (const type of ["focus", "online", "visibilitychange"]) addEventListener(type, returned);

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason);
});
addEventListener("popstate", () => idInAddress() !== here.id && open());
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-open]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.pathname, link.dataset.found?.split(/\s+/));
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
refreshAccount();
