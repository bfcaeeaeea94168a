// The list of conversations, and renaming, exporting and deleting them.

import { json, request } from "./api.js";
import { armLater } from "./clicks.js";
import { $, debounced, el, fill, iconButton } from "./dom.js";
import { report } from "./problem.js";
import { openSharing } from "./sharing/dialog.js";

const PAGE = 50;
const phone = matchMedia("(max-width: 48rem)");

function period(updated) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - new Date(updated)) / 864e5);
  if (days <= 1) return days === 1 ? "Yesterday" : "Today";
  if (days <= 7) return "Previous 7 days";
  return new Date(updated).toLocaleDateString("en", { month: "long", year: "numeric" });
}

function confirmed(dialog) {
  $("conversation-menu").hidePopover();
  dialog.returnValue = "";
  dialog.showModal();
  dialog.querySelectorAll(".danger").forEach(armLater);
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** The text, with the words that were searched for marked. */
function marked(text, query) {
  const words = query.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const parts = text.split(new RegExp(`(${words.join("|")})`, "i"));
  return parts.map((part, index) => (index % 2 ? el("mark", part) : part));
}

export class Sidebar {
  #limit = PAGE;
  #currentId;
  #loading;
  #listing;
  #shown; // The list as it was last read, unless it is being read again.

  constructor({ renamed, deleted }) {
    this.renamed = renamed;
    this.deleted = deleted;
    $("search").oninput = debounced(() => this.refresh(PAGE));
    $("toggle-sidebar").onclick = () => this.#setOpen(!$("app").classList.contains("with-sidebar"));
    $("conversation-menu").ontoggle = ({ newState }) => newState === "open" && $("rename").focus();
    $("scrim").onclick = () => this.#setOpen(false);
    $("sidebar").onkeydown = (event) => {
      if (event.key !== "Escape" || !phone.matches) return;
      event.preventDefault();
      this.#setOpen(false);
    };
    phone.onchange = () => this.#setOpen(!phone.matches);
    phone.onchange();
  }

  search() {
    this.#setOpen(true);
    $("search").select();
    $("search").focus();
  }

  select(id) {
    this.#currentId = id;
    for (const link of $("conversations").querySelectorAll("a")) {
      link.ariaCurrent = link.dataset.open === id ? "page" : null;
    }
  }

  closeOnPhone() {
    if (phone.matches) this.#setOpen(false);
  }

  /** List the conversations again, by default as many as before. */
  async refresh(limit = this.#limit) {
    this.#limit = limit;
    this.#shown = undefined;
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    const q = $("search").value.trim();
    const query = new URLSearchParams({ q, limit });
    this.#show({ q, ...(await json("GET", `/api/conversations/?${query}`, { signal })) });
  }

  /** Put first a conversation that has a new turn. Only the server knows what a search finds. */
  moveToTop(row) {
    if (!this.#shown || this.#shown.q) return void this.refresh().catch(() => {});
    const { results } = this.#shown;
    const listed = results.find(({ id }) => id === row.id);
    const others = results.filter((other) => other !== listed);
    const first = { ...row, ...listed, updated: row.updated };
    this.#show({ ...this.#shown, results: [first, ...others] });
  }

  #show(list) {
    const { q, results, next } = (this.#shown = list);
    const groups = [...Map.groupBy(results, (row) => period(row.updated))];
    const listing = JSON.stringify([q, groups, next]);
    if (listing === this.#listing) return; // Redrawing would lose a click or the focus.
    this.#listing = listing;
    fill(
      $("conversations"),
      ...groups.flatMap(([name, rows]) => [
        el("h2", name),
        el("ul", ...rows.map((row) => this.#item(row, q))),
      ]),
      !groups.length && el("p.muted", q ? "Nothing matches." : "Your conversations will be here."),
      next && el("button.quiet", { onclick: () => this.refresh(this.#limit + PAGE) }, "Show more"),
    );
    this.select(this.#currentId);
  }

  /** Point the shared menu at a conversation, beside the button that opens it. */
  aimMenu(button, { id, title }) {
    const { right, bottom } = button.getBoundingClientRect();
    Object.assign($("conversation-menu").style, {
      left: `max(0.5rem, ${right}px - 13rem)`,
      top: `min(${bottom + 4}px, 100dvh - 18rem)`,
    });
    const url = `/api/conversations/${id}/`;
    $("repeat").href = `/routines/?from=${id}`;
    $("export-markdown").href = `/c/${id}/export/`;
    $("export-files").href = `/c/${id}/export/?files`;
    Object.assign($("export-json"), { href: `${url}branches/`, download: `${title}.json` });
    $("share").onclick = () => openSharing(id);
    $("rename").onclick = async () => {
      $("new-title").value = title;
      $("new-title").select();
      if (!(await confirmed($("rename-dialog")))) return;
      const body = { title: $("new-title").value };
      await json("PATCH", url, { body }).then((saved) => this.renamed(id, saved.title), report);
      this.refresh();
    };
    $("delete").onclick = async () => {
      $("doomed-title").textContent = title;
      if (!(await confirmed($("delete-dialog")))) return;
      try {
        await request("DELETE", url);
      } catch (error) {
        if (error.status !== 404) throw error; // Already gone is what was asked for.
      } finally {
        this.refresh();
      }
      this.deleted(id);
    };
  }

  #item(row, query) {
    const link = el(
      "a.clipped",
      { href: `/c/${row.id}/`, title: row.title, dir: "auto" },
      row.title,
    );
    link.dataset.open = row.id;
    if (row.match) link.dataset.found = query;
    const more = iconButton("more", `Actions for ${row.title}`, () => this.aimMenu(more, row));
    more.popoverTargetElement = $("conversation-menu");
    const match = row.match && el("p.match", { dir: "auto" }, ...marked(row.match, query));
    if (match) match.onclick = () => link.click();
    const assistant = row.assistant_title && el("p.assistant.clipped", el("bdi", row.assistant_title));
    if (assistant) assistant.onclick = () => link.click();
    return el("li", link, more, assistant, match);
  }

  #setOpen(open) {
    const hadFocus = $("sidebar").contains(document.activeElement);
    $("app").classList.toggle("with-sidebar", open);
    $("app").classList.toggle("without-sidebar", !open);
    $("toggle-sidebar").ariaExpanded = open;
    if (open && phone.matches) $("sidebar").querySelector(".button").focus();
    else if (!open && hadFocus) $("toggle-sidebar").focus();
  }
}
