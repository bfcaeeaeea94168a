// The selection card: which tools the model was sent for a turn, and what its input came to.

import { json } from "./api.js";
import { count, duration, el, fill, icon, number } from "./dom.js";

const FALLBACKS = {
  timeout: "Ranking took too long",
  overload: "The server was too busy to rank the tools",
  no_model: "The embedding model was not ready",
  error: "Ranking failed",
};
const SHARES = "Shows your message, and no other, to the admins.";

function headline(card, usage) {
  if (!card.tools_on) return ["Tools off"];
  if (!card.permitted) return ["Tools on, but none is granted to you"];
  const cached = Math.floor((100 * usage?.cached_tokens) / usage?.input_tokens);
  return [
    el("span", `${number(card.sent)} of ${count(card.permitted, "tool")} sent`),
    cached > 0 && el("span.badge.good", `${cached}% `, el("span.wordy", "of input "), "cached"),
    card.loading_rounds > 0 &&
      el("span.badge.neutral", `${count(card.loading_rounds, "round")} loading`),
    card.fallback && el("span.badge.warning", "Fallback"),
    card.mode !== "on" &&
      el("span.badge.neutral", card.mode === "off" ? "Selection off" : "Shadow mode"),
  ];
}

function figures(card, usage, rounds) {
  const figure = (label, value, aside) =>
    el("div", el("dt", label), el("dd", el("b", value), " ", aside));
  const about = usage?.usage_is_estimate ? "≈" : "";
  const fresh = card.added + card.loaded?.length;
  const added = fresh < card.sent ? `, ${number(fresh)} of them new` : "";
  return el(
    "dl.figures",
    usage?.input_tokens &&
      figure(
        `Input tokens billed, ${count(rounds, "request")}`,
        `${about}${number(usage.input_tokens)}`,
        `of which ${number(usage.cached_tokens)} came from the cache`,
      ),
    figure("Schemas sent", number(card.sent), `of ${number(card.permitted)} permitted${added}`),
    figure(
      "Their size in each request",
      `≈${number(card.tokens_sent)}`,
      `tokens, against ≈${number(card.tokens_unfiltered)} for all`,
    ),
    card.tokens_directory > 0 &&
      figure("Of those, the directory", `≈${number(card.tokens_directory)}`, "to name the rest"),
    card.loading_rounds > 0 &&
      figure("Spent on loading", number(card.loading_rounds), `of ${count(rounds, "request")}`),
  );
}

function rankTable({ ranks, loaded = [] }, called) {
  const ranked = new Set(ranks.map(({ name }) => name));
  const unranked = [...called].filter((name) => !ranked.has(name)).map((name) => ({ name }));
  const max = ranks.reduce((best, { score }) => Math.max(best, score), 0);
  const rows = [...ranks, ...unranked].map(({ name, rank, score }) =>
    el(
      "tr",
      el("td", `${rank ?? "–"}`),
      el(
        "td",
        el("span.name", name),
        loaded.includes(name) && el("span.badge.neutral", "loaded"),
        called.has(name) && el("span.badge.good", "called"),
      ),
      el(
        "td",
        score != null && el("meter", { max, value: score, ariaHidden: "true" }),
        score?.toFixed(3),
      ),
    ),
  );
  const head = el("tr", ...["Rank", "Tool", "Score"].map((label) => el("th", label)));
  return rows.length && el("table.ranks", el("thead", head), el("tbody", ...rows));
}

/** Lets the user offer the turn's message to the admins, or take it back. */
function wrongTools(turnId) {
  let reported = false;
  const note = el("span.muted", { role: "status" });
  const button = el("button", {
    onclick: ({ detail }) => detail < 2 && ask(reported ? "DELETE" : "PUT"), // Not a double click.
  });
  const show = (text) => {
    button.textContent = reported ? "Take back" : "Wrong tools";
    note.textContent = text;
  };
  async function ask(method) {
    try {
      ({ reported } = await json(method, `/api/turns/${turnId}/wrong-tools/`));
      show(reported ? "Reported. Admins can read your message." : SHARES);
    } catch (error) {
      show(error.message);
    }
  }
  show(SHARES);
  ask("GET");
  return el("p", button, " ", note);
}

export class SelectionCard {
  #summary = el("summary");
  #body = el("div.body");
  #feedback;

  /** `facts()` gives the turn's {usage, rounds, called} as they stand. */
  constructor(card, facts) {
    this.card = card;
    this.facts = facts;
    fill(this.#summary, icon("filter"), ...headline(card));
    const ontoggle = () => this.refresh();
    this.node = el("details.selection", { ontoggle }, this.#summary, this.#body);
  }

  refresh() {
    const { usage, rounds, called } = this.facts();
    if (usage?.selection) {
      this.card = usage.selection; // As the turn ended, with whatever it loaded.
      fill(this.#summary, icon("filter"), ...headline(this.card, usage));
    }
    if (!this.node.open) return;
    const { card } = this;
    if (!card.tools_on) {
      return fill(this.#body, el("p.muted", "No tool was sent. Turn them on under Tools, below."));
    }
    const chosen = card.continued
      ? "Kept from before the approval"
      : `Chosen in ${duration(card.milliseconds)}`;
    const all = card.sent === card.permitted;
    const instead = all
      ? "so every permitted tool was sent."
      : "so the best keyword matches were sent.";
    fill(
      this.#body,
      card.fallback && el("p.note.warning", `${FALLBACKS[card.fallback]}, ${instead}`),
      card.mode === "shadow" && el("p.muted", "Tools were ranked for comparison only."),
      card.shed && el("p.muted", "Earlier tools and long results were set aside, to save tokens."),
      figures(card, usage, rounds),
      rankTable(card, called),
      el("p.muted", `Tools on. ${chosen}.`),
      usage && card.permitted > 0 && (this.#feedback ??= wrongTools(usage.id)),
    );
  }
}
