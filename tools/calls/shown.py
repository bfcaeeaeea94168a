"""Compressing and truncating the results of one reply's calls to fit the model's budget.

The text is decided once, when every call of the reply has ended, and is stored in `Call.shown`. So
each later request repeats it exactly. `Call.result` keeps the original for people and clients.
"""

import io
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction

from tools.calls.files import records
from tools.db import storable
from tools.models import Call, StoredItem
from tools.results import contents, packing, previews, storage
from tools.results.parts import Part, Spool
from tools.text import compact, json_start

logger = logging.getLogger(__name__)

SHORT = 1000  # Characters. A reply whose results are shorter in all is left as it is.
WRITES_DIVISOR = 3  # Writes get a third of the reads' budget: their answers mostly echo the call.
LEAST_ROOM = 60  # For a result that is cut, however many there are.
PREVIEW_FROM = 1000  # With less room, there is none for a shape and a first item.
POINTER_ROOM = len("\n[Cut: see result_100[100].]")


class _Answer(NamedTuple):
    """A call's result, split into its JSON, if it has any, and the text around that."""

    call: Call
    json: str
    value: Any
    rest: str  # The notes around the JSON, or all of a result that is not JSON.
    whole: str  # What the model reads if there is room.


def texts_of(calls: Sequence[Any]) -> list[str]:
    """Return the text that the model is sent for each call of one reply, shortened to fit."""
    shown = {call.id: call.shown for call in calls}
    if None in shown.values() and sum(len(call.result) for call in calls) >= SHORT:
        rows = Call.objects.filter(pk__in=shown).order_by("position")
        _store_shown(list(rows.defer("timeline", "written", "preview")))
        shown = dict(rows.values_list("id", "shown"))
    return [shown.get(call.id) or call.result for call in calls]


def _store_shown(calls: list[Call]) -> None:
    """Compute and save `Call.shown` for one reply's calls, unless another worker already has."""
    answers = [_answer_of(call) for call in calls]
    budget = settings.TOOLCRIB_MAX_RESULT_CHARACTERS
    cuts = _cuts([each for each in answers if each.call.read_only], budget)
    cuts |= _cuts([each for each in answers if not each.call.read_only], budget // WRITES_DIVISOR)
    items = _save(answers) if cuts else []
    undecided = Call.objects.filter(pk__in=[call.pk for call in calls], shown=None)
    with transaction.atomic():
        if items:
            sources = sorted({source for call in calls for source in call.sources})
            storage.assign(items, workspace=calls[0].workspace, sources=sources)
            calls[0].stored += records(items, "reply")
        texts = _with_pointers(answers, cuts, handle=items[0].handle if items else "")
        for call, text in zip(calls, texts, strict=True):
            call.shown = "" if text == call.result else storable(text)
        if is_late := not undecided.bulk_update(calls, ["shown", "stored"]):
            transaction.set_rollback(True)
    if is_late:
        storage.discard(items)


def _answer_of(call: Call) -> _Answer:
    """Split a call's result into its JSON and the text around it, and pack the JSON."""
    text = call.result
    start = json_start(text)  # An MCP server's summary may come before the JSON.
    try:
        value, end = packing.DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        value, end = None, 0
    # JSON with a line break of its own at the end is a file's text, whose layout may matter.
    if not isinstance(value, list | dict) or text[end : end + 2] not in ("", "\n["):
        return _Answer(call, "", None, text, text)
    before, minified, after = text[:start], contents.compacted(text[start:end]), text[end:]
    # A built-in tool has no source. What code prints is laid out as the model chose.
    packed = packing.pack(minified) if call.source_name else minified
    whole = text if packed == minified else before + packed + after
    return _Answer(call, minified, value, f"\n{before.strip()}".rstrip() + after, whole)


def _cuts(answers: list[_Answer], budget: int) -> dict[Call, str]:
    """Choose the answers to cut so that all fit the budget, and return their shortened texts.

    Half of the budget is shared equally. The rest keeps answers whole: failures, then those with
    unusual keys, then the first. It grows to hold the longest, which its tool's cap has allowed.
    """
    sizes = [len(each.whole) for each in answers]
    allowed = budget // 2 + max([budget // 2, *sizes])
    if sum(sizes) <= allowed:
        return {}
    room = min(max(budget // (2 * len(answers)), LEAST_ROOM), previews.CHARACTERS)
    long = [each for each in answers if len(each.whole) > room + POINTER_ROOM]
    cuts = dict(_shortened(long, room))
    savings = {each.call: len(each.whole) - len(cuts[each.call]) - POINTER_ROOM for each in long}
    spare = allowed - sum(sizes) + sum(savings.values())
    keys = {each.call: (*each.value,) if isinstance(each.value, dict) else () for each in answers}
    alike = Counter(keys.values())
    for call in sorted(savings, key=lambda c: (c.state == Call.State.DONE, alike[keys[c]])):
        if savings[call] <= spare:
            spare -= savings[call]
            del cuts[call]
    return cuts


def _shortened(answers: list[_Answer], room: int) -> Iterator[tuple[Call, str]]:
    """Yield each answer's call with a preview of the answer, of about `room` characters."""
    by_tool: dict[str, list[_Answer]] = defaultdict(list)
    for each in answers:
        if each.json and room >= PREVIEW_FROM:
            notes = each.rest[: room // 4]
            data = io.BytesIO(each.json.encode())
            preview = previews.of_json(data, characters=room - len(notes)) or each.json[:room]
            yield each.call, preview + notes
        elif isinstance(each.value, dict):
            by_tool[each.call.name].append(each)
        else:
            yield each.call, f"{(each.json + each.rest)[:room]}…"
    for alike in by_tool.values():
        texts = previews.what_differs([each.value for each in alike], characters=room)
        yield from zip((each.call for each in alike), texts, strict=True)


def _save(answers: list[_Answer]) -> list[StoredItem]:
    """Save the answers to storage as one JSON list. Returns [the item], or [] on failure."""
    entries = (
        f'{{"tool":{compact(call.name)},"arguments":{compact(call.arguments)},'
        f'"result":{json or compact(rest)},"notes":{compact(rest.strip() if json else "")}}}'
        for call, json, _, rest, _ in answers
    )
    content = Spool(f"[{','.join(entries)}]".encode(errors="replace"))
    part = Part(StoredItem.Kind.RESULT, "results.json", storage.JSON, content)
    try:
        return storage.save([part], user_id=answers[0].call.user_id)
    except Exception as error:  # The user's quota, or the storage backend's own.
        logger.warning("Could not store a reply's results: %s", type(error).__name__)
        return []


def _with_pointers(answers: list[_Answer], cuts: dict[Call, str], *, handle: str) -> Iterator[str]:
    """Yield each answer's final text, adding to a truncated one where the whole is stored."""
    where = (
        f"All are stored as {handle}, a list of {{tool, arguments, result, notes}}. "
        f"{contents.how_to_read()}"
        if handle
        else "The rest could not be stored, so say so if it matters."
    )
    why = (
        f"[These {len(answers):,} calls' results are too long together, so {len(cuts):,} are cut. "
        f"That is no reason to repeat a write. {where}]\n"
    )
    for place, each in enumerate(answers):
        if each.call not in cuts:
            yield each.whole
            continue
        failed = "" if each.call.state == Call.State.DONE else f"[{each.call.state}] "
        pointer = f"[Cut: see {handle}[{place}].]" if handle else "[Cut.]"
        yield f"{why}{failed}{cuts[each.call]}\n{pointer}"
        why = ""
