"""Replay calls through the product's warming rule and the published one, with every tool opted in.

python -m benchmarks.warming DATA
"""

import json
import time
from collections import Counter
from functools import partial
from itertools import accumulate

import jiter

from benchmarks import replay  # Sets Django up.

# isort: split
from tests.support.model import fragments
from tools.calls.arguments import Draft, FinishedCall, check, finish
from tools.warming.scanning import Scanner
from tools.warming.warmer import GUESSES_PER_REPLY, GuessTrigger


def ours(draft, tool):
    """Each guess that would be sent, with its time."""
    rule = GuessTrigger(tool.portable.schema)
    for fragment, at in zip(draft.fragments, draft.times, strict=True):
        if text := rule.feed(fragment):
            call = finish(Draft(tool.name, fragments=[text]), tool)
            if isinstance(call, FinishedCall):
                yield call, at


def published(draft, tool, *, partial_mode):
    """One guess, at the first tolerant parse that satisfies the schema."""
    for prefix, at in zip(accumulate(draft.fragments), draft.times, strict=True):
        try:
            arguments = jiter.from_json(prefix.encode(), partial_mode=partial_mode)
        except ValueError:
            continue
        if isinstance(arguments, dict) and isinstance(call := check(tool, arguments), FinishedCall):
            yield call, at
            return


# A tolerant parser may close an open string or leave it out. The second is the stronger rival.
RULES = {
    "Published, open strings closed": partial(published, partial_mode="trailing-strings"),
    "Published, open strings dropped": partial(published, partial_mode=True),
    "Toolcrib": ours,
}


def score(rule, replies, *, latency, tail):
    totals = Counter()
    for drafts, tools, is_complete in replies:
        end = max((at for draft in drafts for at in draft.times), default=0) + tail
        savings, guesses_left = [], GUESSES_PER_REPLY
        for draft in drafts:
            tool = tools[draft.name]
            guesses = list(rule(draft, tool))[:guesses_left]
            guesses_left -= len(guesses) if rule is ours else 0
            final = finish(draft, tool)
            runs = is_complete and isinstance(final, FinishedCall)
            wanted = json.dumps(final.arguments) if runs else None
            hit = [at for call, at in guesses[-1:] if json.dumps(call.arguments) == wanted]
            totals.update(calls=1, hits=len(hit), wasted=len(guesses) - len(hit))
            if runs:
                savings.append(min(latency, (end - hit[0]) * 1000) if hit else 0)
        # A reply's calls run together, so it waits for the one that gained least.
        totals.update(replies=1, per_call=sum(savings), per_reply=min(savings, default=0))
    return totals


def report(title, replies, **assumptions):
    print(f"\n{title}\n")
    print("| Replies | Rule | Calls | Hits | Wasted reads | ms a call | ms a reply |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind, is_parallel in (("Single", False), ("Parallel", True)):
        chosen = [reply for reply in replies if (len(reply.drafts) > 1) == is_parallel]
        for name, rule in RULES.items():
            t = score(rule, chosen, **assumptions)
            saved = f"{t['per_call'] / t['calls']:.1f} | {t['per_reply'] / t['replies']:.1f}"
            print(f"| {kind} | {name} | {t['calls']} | {t['hits']} | {t['wasted']} | {saved} |")


def report_growth():
    print("\nProcessor time to follow one draft, in fragments of four characters\n")
    for name, follower in (("Scanner", Scanner), ("Warming's rule", partial(GuessTrigger, {}))):
        for size in (100_000, 1_000_000):
            text = json.dumps({"rows": [{"id": 12345, "note": "some words"}] * (size // 37)})
            feed, started = follower().feed, time.process_time()
            for start in range(0, len(text), 4):
                feed(text[start : start + 4])
            print(f"{name}, {size:,} characters: {(time.process_time() - started) * 1000:.0f} ms")


def main():
    parser = replay.options(__doc__)
    parser.add_argument("--latency", type=float, default=300, help="of every tool, in ms")
    parser.add_argument("--tail", type=int, default=3, help="tokens after the last argument")
    parser.add_argument("--compact", action="store_true", help="write JSON without spaces")
    parser.add_argument("--characters", type=int, help="cut fragments of this size, not tokens")
    given = parser.parse_args()
    print(
        f"Assumed: {replay.TOKENS_PER_SECOND} tokens/s by {given.tokenizer}; tools take "
        f"{given.latency:g} ms; {replay.TOKENS_BETWEEN_CALLS} tokens between calls and "
        f"{given.tail} after the last; a guess is sent at once."
    )
    split = replay.splitter(given.tokenizer)
    cut = partial(fragments, size=given.characters) if given.characters else split
    assumptions = {"latency": given.latency, "tail": given.tail / replay.TOKENS_PER_SECOND}
    separators = (",", ":") if given.compact else None
    labelled = replay.labelled_replies(given.data, cut, separators=separators)
    report("BFCL live calls", list(labelled), **assumptions)
    report("Recorded streams", list(replay.recorded_replies(given.data, split)), **assumptions)
    report_growth()


if __name__ == "__main__":
    main()
