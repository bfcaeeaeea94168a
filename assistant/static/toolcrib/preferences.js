// The user's choices: model, tools and theme.

import { json } from "./api.js";
import { assistantName, currentAssistant, offerAssistants } from "./assistants.js";
import { $, count, debounced, el, fill, number } from "./dom.js";

const TOOLS_LISTED = 100;
const STATES = { null: "default", true: "on", false: "off" };
const NO_MODEL = { name: "", problem: "No model has been set up for you yet." };
let me;
let pickedModel; // By the user, since the conversation was opened.
let conversationModel;
let polling;
let listing;
let unknownZone;
const otherTabs = new BroadcastChannel("preferences");

export async function loadPreferences() {
  show(await json("GET", "/api/me/"));
}

/** Store the browser's time zone if it has changed, since the model is told it with each message. */
export async function saveTimeZone() {
  const time_zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (!me) await loadPreferences();
  if (time_zone === me.time_zone || time_zone === unknownZone) return;
  try {
    await save({ time_zone });
  } catch (error) {
    if (error.status !== 400) throw error;
    unknownZone = time_zone; // The zone that the server has goes on serving.
  }
}

/** A turn says whether it had tools. If the page says otherwise, they were switched elsewhere. */
export function checkToolsState(toolsOn) {
  if (toolsOn !== (me?.tools_enabled !== false)) loadPreferences();
}

async function save(body) {
  show(await json("PATCH", "/api/me/", { body }));
  otherTabs.postMessage("changed");
}

export const chosenModel = () => $("model").value || undefined;

/** Go back to a new conversation's model: the assistant's, or else the one last chosen. */
export function resetModel() {
  pickedModel = conversationModel = undefined;
  drawModel();
}

export function showModelOf(conversation) {
  conversationModel = conversation.model;
  drawModel();
}

function drawModel() {
  if (!me) return;
  const named = (name) => me.models.find((one) => one.name === name);
  const own = named(pickedModel) ?? named(conversationModel);
  const lastChosen = conversationModel ? undefined : localStorage.getItem("model");
  const model = own ?? named(currentAssistant()?.model || lastChosen) ?? me.models[0] ?? NO_MODEL;
  const replaced = `${conversationModel} is no longer available to you, so ${model.name} will answer.`;
  const problem = model.problem || (conversationModel && !own ? replaced : "");
  $("model").value = model.name;
  if ($("model-problem").textContent !== problem) {
    fill($("model-problem"), problem && el("p.note.warning", problem));
  }
  $("model-help").hidden = me.models.some((one) => !one.problem);
  clearTimeout(polling);
  if (model.problem) polling = setTimeout(() => loadPreferences().catch(drawModel), 2000);
}

/** "local:org/repo/Qwen3-4B.gguf" is "Qwen3-4B", unless another model would be called that too. */
function labelOf(name) {
  const short = (full) => full.replace(/^(anthropic|openai-\w+|local):(.*\/)?|\.gguf$/g, "");
  return me.models.some((other) => other.name !== name && short(other.name) === short(name))
    ? name
    : short(name);
}

function show(fresh) {
  me = fresh;
  offerAssistants(me.assistants);
  $("tools-state").textContent = `Tools: ${STATES[me.tools_enabled]}`;
  $("open-tools").dataset.state = STATES[me.tools_enabled];
  $("tools-enabled").querySelector(`[value=${me.tools_enabled}]`).checked = true;
  const names = me.models.map(({ name }) => name);
  if (String(names) !== String(Array.from($("model").options, ({ value }) => value)))
    fill($("model"), ...names.map((name) => new Option(labelOf(name), name)));
  $("model").disabled = !names.length;
  drawModel();
}

function toolCount(total, shown, q) {
  if (me.tools_enabled === false) return "Tools are off, so the model is sent none.";
  const here = assistantName() && ` in ${currentAssistant()?.title ?? "this assistant"}`;
  if (!total) return q ? "No tool matches." : `No tool${here} is granted to you yet. Ask an admin.`;
  const all = count(total, "tool") + here;
  return shown < total ? `The first ${number(shown)} of ${all}. Search to find the others.` : all;
}

async function listTools() {
  listing?.abort();
  const { signal } = (listing = new AbortController());
  const q = $("tool-search").value.trim();
  const query = new URLSearchParams({ q, limit: TOOLS_LISTED, assistant: assistantName() });
  const { count: total, results } = await json("GET", `/api/tools/?${query}`, { signal });
  $("tool-count").textContent = toolCount(total, results.length, q);
  const item = ({ name, description, read_only, approvers }) =>
    el(
      "li",
      el("b.name", name),
      read_only && !approvers.length
        ? el("span.badge.neutral", "Read-only")
        : el("span.badge.warning", "Asks first"),
      el("p.muted", { title: description }, description),
    );
  fill($("tool-list"), ...results.map(item));
}

/** The page's usual place for errors is behind the dialog. */
const inDialog = (error) => error.name === "AbortError" || fill($("tool-count"), error.message);

otherTabs.onmessage = loadPreferences;
$("open-tools").onclick = () => {
  $("tools-dialog").showModal();
  listTools().catch(inDialog);
};
$("tool-search").oninput = debounced(() => listTools().catch(inDialog));
$("tools-enabled").onchange = async ({ target }) => {
  try {
    await save({ tools_enabled: JSON.parse(target.value) });
    await listTools();
  } catch (error) {
    inDialog(error);
    await loadPreferences().catch(() => show(me)); // It may have been stored all the same.
  }
};
$("model").onchange = () => {
  pickedModel = $("model").value;
  localStorage.setItem("model", pickedModel);
  drawModel();
};
$("assistants").addEventListener("change", resetModel);
$("theme").value = document.documentElement.dataset.theme;
$("theme").onchange = () => {
  localStorage.setItem("theme", $("theme").value);
  document.documentElement.dataset.theme = $("theme").value;
};
