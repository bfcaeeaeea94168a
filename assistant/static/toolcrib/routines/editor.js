// The dialog that makes or edits a routine, with its schedule in plain choices or cron.

import { json } from "../api.js";
import { $, el, fill } from "../dom.js";

const fields = $("form").elements;
const DAYS = { day: "* * *", weekday: "* * 1-5", month: "1 * *" };

export const timeIn = (timeZone) => (at) =>
  new Date(at).toLocaleString("en-GB", { timeZone, weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

export const option = (value, label) => el("option", { value }, label);

/** The schedule that the form describes, as cron. Empty if it has none. */
function schedule() {
  const when = fields.when.value;
  const [hour, minute] = fields.time.value.split(":").map(Number);
  const days = when === "week" ? `* * ${fields.day.value}` : DAYS[when];
  if (days) return fields.time.value && `${minute} ${hour} ${days}`;
  return { hour: "0 * * * *", cron: fields.cron.value.trim() }[when] ?? "";
}

/** Set the form to the plain choice that means the routine's schedule, or else to cron. */
function showSchedule({ schedule, on_webhook }) {
  const [, minute, hour, days] = schedule.match(/^(\d+) (\d+) (.+)$/) ?? [];
  const weekday = days?.match(/^\* \* ([0-6])$/)?.[1];
  const plain = weekday ? "week" : Object.keys(DAYS).find((when) => DAYS[when] === days);
  if (plain) fields.time.value = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  if (weekday) fields.day.value = weekday;
  fields.cron.value = schedule;
  fields.when.value = plain ?? { "0 * * * *": "hour", "": on_webhook ? "webhook" : "never" }[schedule] ?? "cron";
}

let asking;

/** Show the fields that the choice needs, and the next three times. */
async function preview(timeZone) {
  for (const label of $("form").querySelectorAll("[data-for]")) {
    label.hidden = label.control.disabled = !label.dataset.for.split(" ").includes(fields.when.value);
  }
  asking?.abort();
  const { signal } = (asking = new AbortController());
  if (!schedule()) return fill($("times"), fields.when.value === "webhook" && "You get its address when you save.");
  try {
    const { times } = await json("GET", `/api/routines/times/?schedule=${encodeURIComponent(schedule())}`, { signal });
    fill($("times"), `Next: ${times.map(timeIn(timeZone)).join("; ")} (${timeZone}).`);
  } catch (error) {
    if (!signal.aborted) fill($("times"), error.message);
  }
}

/** What the form says. A routine that has both a schedule and a webhook keeps both. */
function entered(routine) {
  const keepsBoth = Boolean(routine.on_webhook && routine.schedule && schedule());
  return {
    name: fields.title.value,
    text: fields.text.value,
    model: fields.model.value,
    assistant: routine.assistant ?? "",
    schedule: schedule(),
    on_webhook: fields.when.value === "webhook" || keepsBoth,
    notify: fields.notify.value,
    destination: Number(fields.destination.value) || null,
    ...(fields.secret.value && { hook_secret: fields.secret.value }),
  };
}

/** Open the dialog. A routine without an id is a new one. `onSave` gets what was stored. */
export function edit(routine, { timeZone, models, destinations }, onSave) {
  $("form").reset();
  $("editor-heading").textContent = routine.id ? "Edit this routine" : "New routine";
  $("left-out").hidden = !routine.isPartial;
  $("refusal").hidden = true;
  $("notices").hidden = !destinations.length;
  fill(fields.model, option("", "My default"), ...models.map((name) => option(name, name)));
  fill(fields.destination, option("", "My usual destination"), ...destinations.map(({ id, name }) => option(id, name)));
  fields.title.value = routine.name ?? "";
  fields.text.value = routine.text ?? "";
  fields.model.value = models.includes(routine.model) ? routine.model : "";
  fields.notify.value = routine.notify ?? "link";
  fields.destination.value = routine.destination ?? "";
  fields.secret.placeholder = routine.has_hook_secret ? "Unchanged" : "";
  showSchedule({ schedule: "0 9 * * 1", ...routine });
  for (const name of ["when", "day", "time", "cron"]) fields[name].oninput = () => preview(timeZone);
  $("cancel").onclick = () => $("editor").close();
  $("form").onsubmit = async (event) => {
    event.preventDefault();
    $("save").disabled = true;
    try {
      const [method, url] = routine.id ? ["PATCH", `/api/routines/${routine.id}/`] : ["POST", "/api/routines/"];
      onSave(await json(method, url, { body: entered(routine) }));
      $("editor").close();
    } catch (error) {
      const doubt = error.uncertain && !routine.id ? " It may have been saved: look at the list before you try again." : "";
      Object.assign($("refusal"), { hidden: false, textContent: error.message + doubt });
    } finally {
      $("save").disabled = false;
    }
  };
  preview(timeZone);
  $("editor").showModal();
}
