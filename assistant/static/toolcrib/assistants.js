// Assistants: picking one for a new conversation, and showing the open conversation's own.

import { $, el, fill } from "./dom.js";
import { report } from "./problem.js";

// Kept for the tab, so that a message that is sent again after a reload goes to the same one.
const STORED = `assistant:${$("app").dataset.user}`;
const usual = { heading: $("welcome-heading").textContent, buttons: [...$("suggestions").children] };
let available = [];
let open; // The stored conversation on the page, if there is one.

/** The name of the open conversation's assistant, or of the one picked. Empty for none. */
export const assistantName = () => open?.assistant ?? sessionStorage.getItem(STORED) ?? "";

export const currentAssistant = () => available.find(({ name }) => name === assistantName());

/** Offer the assistants that the user may use now. */
export function offerAssistants(assistants) {
  const isSame = JSON.stringify(assistants) === JSON.stringify(available);
  available = assistants;
  const picked = sessionStorage.getItem(STORED);
  if (picked && !available.some(({ name }) => name === picked)) {
    sessionStorage.removeItem(STORED);
    if (!$("welcome").hidden) report(new Error("The assistant that you picked is no longer available."));
  }
  if (isSame) return; // Redrawing would lose a click or the focus.
  const option = ({ name, title }) => {
    const checked = name === (sessionStorage.getItem(STORED) ?? "");
    const radio = el("input", { type: "radio", name: "assistant", value: name, checked });
    return el("label", radio, el("bdi", title));
  };
  fill($("assistants"), ...[{ name: "", title: "General" }, ...available].map(option));
  $("assistants").hidden = !available.length;
  drawWelcome();
}

/** Show a stored conversation's assistant or, with no argument, that there is none to show. */
export function showAssistantOf(conversation) {
  open = conversation;
  $("assistant-title").textContent = open?.assistant_title ?? "";
  $("assistant-title").hidden = !open?.assistant_title;
  $("chat").classList.toggle("read-only", Boolean(open?.is_read_only));
  $("read-only").hidden = !open?.is_read_only;
}

function drawWelcome() {
  const picked = available.find(({ name }) => name === sessionStorage.getItem(STORED));
  const suggestion = (text) => {
    const button = el("button", { dir: "auto" }, text);
    button.dataset.suggestion = text;
    return button;
  };
  $("welcome-heading").textContent = picked?.title ?? usual.heading;
  fill($("suggestions"), ...(picked?.suggestions.map(suggestion) ?? usual.buttons));
}

$("assistants").onchange = ({ target }) => {
  sessionStorage.setItem(STORED, target.value);
  drawWelcome();
};
