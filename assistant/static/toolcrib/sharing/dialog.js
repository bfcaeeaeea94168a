// The dialog that previews a conversation's snapshot, shares it, and lists and revokes its links.

import { json, request } from "../api.js";
import { $, announce, el, fill, iconButton } from "../dom.js";
import { drawMessages } from "./snapshot.js";

const form = $("share-form");
let address;
let digest; // Of the preview on show. The server shares nothing else.
let previewing;
let opened;

export function openSharing(conversationId) {
  address = `/api/conversations/${conversationId}/shares/`;
  opened?.abort();
  opened = new AbortController();
  form.reset();
  $("share-groups").hidden = true;
  fill($("share-own-groups"));
  fill($("share-links"));
  $("share-dialog").showModal();
  attempt(() => Promise.all([preview(), list()]));
}

/** Run an action, and show in the dialog why it failed. */
async function attempt(action) {
  fill($("share-problem"));
  try {
    await action();
  } catch ({ name, message }) {
    if (name !== "AbortError") fill($("share-problem"), el("p.note.error", message));
  }
}

async function preview() {
  previewing?.abort();
  const { signal } = (previewing = new AbortController());
  $("share-create").disabled = true;
  fill($("share-preview"));
  const snapshot = await json("GET", `${address}preview/?with_results=${form.with_results.checked}`, { signal });
  fill($("share-preview"), el("p", el("b", el("bdi", snapshot.title))), ...drawMessages(snapshot.messages, { open: true }));
  digest = snapshot.digest;
  $("share-create").disabled = false;
}

async function list() {
  const { results, your_groups: groups } = await json("GET", address, { signal: opened.signal });
  const choice = (value) => el("label", el("input", { type: "checkbox", name: "group", value }), ` ${value}`);
  if (!$("share-own-groups").firstChild) fill($("share-own-groups"), ...groups.map(choice));
  fill($("share-links"), ...results.map(linkItem));
}

function linkItem({ id, url, created, everyone, groups, with_results: withResults }) {
  const readers = everyone ? "Anyone signed in" : groups.join(", ");
  const when = new Date(created).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  const link = el("input", { value: url, readOnly: true, ariaLabel: "Link", onfocus: () => link.select() });
  link.dataset.share = id;
  // From the field, since outside a modal dialog nothing can be selected.
  const copy = iconButton("copy", "Copy link", () => {
    link.focus();
    if (document.execCommand("copy")) announce("Copied.");
  });
  return el(
    "li",
    el("p.muted", `${readers} · ${withResults ? "with" : "without"} results · ${when}`),
    link,
    copy,
    el("button.danger", { onclick: () => attempt(() => revoke(id)) }, "Revoke"),
  );
}

async function create() {
  const body = { digest, with_results: form.with_results.checked };
  if (form.readers.value === "groups") {
    body.groups = new FormData(form).getAll("group").filter((name) => name.trim());
    if (!body.groups.length) throw new Error("Choose at least one group.");
  }
  try {
    const { id } = await json("POST", address, { body });
    await list();
    $("share-links").querySelector(`[data-share="${id}"]`)?.focus();
  } catch (error) {
    if (error.status === 409) await preview();
    throw error;
  }
}

async function revoke(id) {
  try {
    await request("DELETE", `/api/shares/${id}/`);
  } catch (error) {
    if (error.status !== 404) throw error; // Already gone is what was asked for.
  }
  await list();
  $("share-preview").focus();
}

form.onchange = ({ target }) => {
  $("share-groups").hidden = form.readers.value !== "groups";
  if (target === form.with_results) attempt(preview);
};
form.onsubmit = (event) => {
  event.preventDefault();
  attempt(create);
};
$("share-dialog").onclose = () => {
  previewing.abort();
  fill($("share-preview"));
};
