"""What stripping schemas saves, and what hiding rarely used fields saves and costs.

python -m benchmarks.lean_schemas DATA
"""

import json
from collections import Counter, defaultdict

from benchmarks import replay  # Sets Django up.

# isort: split
from tools.hidden_fields import field_usage
from tools.models import Call, Source, Tool
from tools.sources import listing_from_mcp, openapi
from tools.sources.http.documents import open_document

FEWEST_CALLS = 20


def tokens_of(tool, schema, split):
    sent = {"name": tool.name, "description": tool.description, "parameters": schema}
    return len(split(json.dumps(sent, ensure_ascii=False, separators=(",", ":"))))


def report_stripping(data, split):
    print("| Catalogue | Tools | Full schemas | As sent | Saved | The admin's estimate |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in sorted(data.glob("catalogues/*/*.json")) + sorted(data.glob("catalogues/*/*.yaml")):
        document = open_document(path)
        if openapi.is_openapi(document.data):
            listing = openapi.read(document, Source(), set()).listing
        else:
            listing = listing_from_mcp(document.data["tools"])
        tools = [
            Tool(name=t.name, description=t.description, input_schema=t.input_schema)
            for t in listing.tools
        ]
        full = sum(tokens_of(tool, tool.input_schema, split) for tool in tools)
        sent = sum(tokens_of(tool, tool.portable.schema, split) for tool in tools)
        figures = f"{full:,} | {sent:,} | {1 - sent / full:.0%} | {sum(t.tokens for t in tools):,}"
        print(f"| {path.name} | {len(tools)} | {figures} |")


def hiding(tool, drafts, split, *, rare):
    """Choose the fields on every other call, as an admin would from the page. Judge on the rest."""
    seen = [Call(written=draft.text, timeline=draft.timeline()) for draft in drafts[::2]]
    hidden = [field.name for field in field_usage(tool, seen) if field.uses <= rare * len(seen)]
    lean = Tool(input_schema=tool.input_schema, hidden_fields=hidden)
    totals = Counter(
        tools=1,
        hidden=len(hidden),
        before=tokens_of(tool, tool.portable.schema, split),
        after=tokens_of(tool, lean.portable.schema, split),
    )
    for draft in drafts[1::2]:
        kept = {name: value for name, value in json.loads(draft.text).items() if name not in hidden}
        shorter = len(draft.fragments) - len(split(json.dumps(kept, ensure_ascii=False)))
        totals.update(calls=1, changed=shorter > 0, shorter=shorter)
    return totals


def report_hiding(data, split):
    replies = list(replay.labelled_replies(data, split))
    by_tool = defaultdict(list)
    for draft in (draft for reply in replies for draft in reply.drafts):
        by_tool[draft.name].append(draft)
    busy = {name: drafts for name, drafts in by_tool.items() if len(drafts) >= FEWEST_CALLS}
    print(f"\nHiding, on the {len(busy)} BFCL live tools with at least {FEWEST_CALLS} calls\n")
    print("| Used in at most | Hidden | Input tokens | Calls that lose a value | ms each saves |")
    print("|---|--:|--:|--:|--:|")
    for rare in (0, 0.1, 0.25):
        t = sum(
            (hiding(replies[0].tools[n], d, split, rare=rare) for n, d in busy.items()), Counter()
        )
        saved = 1000 * t["shorter"] / replay.TOKENS_PER_SECOND / (t["changed"] or 1)
        tokens, changed = f"{t['before']:,} to {t['after']:,}", f"{t['changed']} of {t['calls']}"
        print(f"| {rare:.0%} of calls | {t['hidden']} | {tokens} | {changed} | {saved:.0f} |")


if __name__ == "__main__":
    given = replay.options(__doc__).parse_args()
    print(f"Tokens by {given.tokenizer}, written at {replay.TOKENS_PER_SECOND} a second.\n")
    split = replay.splitter(given.tokenizer)
    report_stripping(given.data, split)
    report_hiding(given.data, split)
