// The selection card: which tools the model was sent for a turn, and what that saved.

import { count, duration, el, fill, icon, number } from "./dom.js";

const FALLBACKS = {
  timeout: "Ranking took too long",
  overload: "The server was too busy to rank the tools",
  no_model: "The embedding model was not ready",
  error: "Ranking failed",
};

function headline(card) {
  if (!card.tools_on) return ["Tools off"];
  if (!card.permitted) return ["Tools on, but none is granted to you"];
  const saved = Math.floor(100 * (1 - card.tokens_sent / card.tokens_unfiltered));
  return [
    el("span", `${number(card.sent)} of ${count(card.permitted, "tool")} sent`),
    saved > 0 &&
      el("span.badge.good", `≈${saved}% `, el("span.wordy", "of schema tokens "), "saved"),
    card.fallback && el("span.badge.warning", "Fallback"),
    card.mode !== "on" &&
      el("span.badge.neutral", card.mode === "off" ? "Selection off" : "Shadow mode"),
  ];
}

function figures(card, usage, rounds) {
  const figure = (label, value, aside) =>
    el("div", el("dt", label), el("dd", el("b", value), " ", aside));
  const spared = rounds * (card.tokens_unfiltered - card.tokens_sent);
  const input = usage?.input_tokens;
  return el(
    "dl.figures",
    figure("Schemas sent", number(card.sent), `of ${number(card.permitted)} permitted`),
    figure(
      "Schema tokens, estimated",
      number(card.tokens_sent),
      `against ${number(card.tokens_unfiltered)} unfiltered`,
    ),
    input &&
      figure(
        `Input tokens, ${count(rounds, "request")}`,
        `${usage.usage_is_estimate ? "≈" : ""}${number(input)}`,
        `against ≈${number(input + spared)} unfiltered`,
      ),
  );
}

function rankTable(ranks, called) {
  const ranked = new Set(ranks.map(({ name }) => name));
  const unranked = [...called].filter((name) => !ranked.has(name)).map((name) => ({ name }));
  const max = ranks.reduce((best, { score }) => Math.max(best, score), 0);
  const rows = [...ranks, ...unranked].map(({ name, rank, score }) =>
    el(
      "tr",
      el("td", `${rank ?? "–"}`),
      el("td", el("span.name", name), called.has(name) && el("span.badge.good", "called")),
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

export class SelectionCard {
  #body = el("div.body");

  /** `facts()` gives the turn's {usage, rounds, called} as they stand. */
  constructor(card, facts) {
    this.card = card;
    this.facts = facts;
    const summary = el("summary", icon("filter"), ...headline(card));
    this.node = el("details.selection", { ontoggle: () => this.refresh() }, summary, this.#body);
  }

  refresh() {
    if (!this.node.open) return;
    const { card } = this;
    const { usage, rounds, called } = this.facts();
    if (!card.tools_on) {
      return fill(this.#body, el("p.muted", "No tool was sent. Turn them on under Tools, below."));
    }
    const all = card.sent === card.permitted;
    const instead = all
      ? "so every permitted tool was sent."
      : "so the best keyword matches were sent.";
    fill(
      this.#body,
      card.fallback && el("p.note.warning", `${FALLBACKS[card.fallback]}, ${instead}`),
      card.mode === "shadow" && el("p.muted", "Tools were ranked for comparison only."),
      figures(card, usage, rounds),
      rankTable(card.ranks, called),
      el("p.muted", `Tools on. Chosen in ${duration(card.milliseconds)}.`),
    );
  }
}
