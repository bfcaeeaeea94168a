"""Keeping an import from lifting limits on tools.

Rules follow a tool that is renamed. A tool that may be a limited one under a new name is held: it
is disabled until an admin has reviewed it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from copy import deepcopy

from tools.importing.changes import Change, Report
from tools.importing.identity import unique
from tools.models import Rule, Source, SyncState, Tool
from tools.models.tool import request_key
from tools.registry.policies import cover_new_tools, deleted_tools, partial_note, withholding_note
from tools.schemas.limits import plain_name, sent_names
from tools.text import some_of


def safeguard(source: Source, report: Report) -> Report:
    """Extend an import's report so that no renamed or changed tool escapes its restrictions.

    Rules are edited to follow changed tools, and doubtful tools are disabled for review. Nothing is
    saved.
    """
    rules = list(Rule.objects.all())
    stored = [deepcopy(rule.naming) for rule in rules]
    for change in report.changes:
        if change.before and change.fields:
            _follow(rules, change.before, change.tool)
    added = [change.tool for change in report.changes if change.action == "added"]
    is_changed = any(change.action != "unchanged" for change in report.changes)
    deleted = deleted_tools(source) if is_changed else []
    notes = cover_new_tools(added, deleted, rules)
    holds = _hold(source, report, _deleted_from(source, added, deleted), rules)
    tools = [change.tool for change in report.changes]
    reach = [note for rule in rules if (note := withholding_note(rule, tools))]
    reach += [note for rule in rules if (note := partial_note(rule, added))]
    notes += [*holds, *reach, *_duplicate_notes(source, added, rules), *_allowance_notes(report)]
    edited = [rule for rule, before in zip(rules, stored, strict=True) if rule.naming != before]
    return report._replace(
        notes=[*report.notes, *notes], rule_notes=reach, hold_notes=holds, rules=edited
    )


def _follow(rules: list[Rule], before: Tool, tool: Tool) -> None:
    """Update the rules, in memory, so that they go on covering a tool that has changed."""
    for rule in rules:
        rule.follow(before, tool)
        if request_key(before.binding) != request_key(tool.binding):  # Nobody has judged this one.
            rule.end_exemption(tool.name)


def _deleted_from(source: Source, added: list[Tool], deleted: list[Tool]) -> list[Tool]:
    """Filter deleted tools to those whose source had this name, or half of the same tools."""
    marks = {mark for tool in added for mark in _identifiers(tool)}
    balance = Counter[int]()
    for tool in (tool for tool in deleted if tool.enabled):
        balance[tool.source.pk] += -1 if marks.isdisjoint(_identifiers(tool)) else 1
    return [t for t in deleted if t.source.name == source.name or balance.get(t.source.pk, -1) >= 0]


def _hold(source: Source, report: Report, deleted: list[Tool], rules: list[Rule]) -> list[str]:
    """Disable for review each imported tool that may be a restricted tool under a new name.

    Returns notes for the admin.
    """
    if not (arrivals := [c for c in report.changes if c.tool.enabled and c.action != "unchanged"]):
        return []
    revocations = Tool.revoked_from.through.objects.filter(tool__source=source.pk or 0)
    revoked = set(revocations.values_list("tool", flat=True))
    is_first = not SyncState.objects.filter(source=source.pk or 0).exclude(summary="").exists()
    suspects, held = _Suspects(report, deleted), defaultdict(list)
    for change in arrivals:
        tool = change.tool
        limits = ((other, _limit_on(other, tool, rules, revoked)) for other in suspects.of(change))
        reasons = (f"It may be {other.name}, which {limit}." for other, limit in limits if limit)
        why = suspects.inherited_hold_reason(change) or next(reasons, "")
        why = why or _renamed_argument(suspects.earlier_form(change), tool, rules)
        if not why and (name := suspects.deletion_like(change)):
            why = f"It may be {name}, which an admin deleted."
        if not why and report.unlisted_deletions and _is_unidentified(change) and not is_first:
            why = f"It may be {report.unlisted_deletions[0]}, which an admin deleted."
        if why:
            tool.enabled, tool.held_because = False, why
            tool.overrides.pop("enabled", None)
            held[why].append(tool.name)
            if change.before:
                change.fields["enabled"] = change.before.enabled, False
                change.fields["held_because"] = "", why
    return [
        f"Held for review: {some_of(names)}. {why} If so, limit it likewise. Then enable it."
        for why, names in held.items()
    ]


def _renamed_argument(earlier: Tool, later: Tool, rules: list[Rule]) -> str:
    """Return a warning if an argument that a rule limits seems to have been renamed, or ""."""
    limited = [(rule, name) for rule in rules if rule.applies_to(later) for name in rule.arguments]
    if limited and earlier is not later:
        was, now = (sent_names(tool.input_schema, tool.binding) for tool in (earlier, later))
        for rule, name in limited if now - was else ():
            if 0 < now[plain_name(name)] < was[plain_name(name)]:  # At 0, the rule withholds it.
                return f"A new argument may be a renamed {name}, which the rule {rule} limits."
    return ""


def _is_unidentified(change: Change) -> bool:
    """Whether the tool is new, or has reappeared with no method and path to identify it."""
    return change.before is None or (change.action == "returned" and not change.tool.listed_request)


class _Suspects:
    """Finds the earlier or deleted tools that an imported tool may be a renamed version of."""

    def __init__(self, report: Report, deleted: list[Tool]) -> None:
        now = [change.tool for change in report.changes if not change.tool.is_gone]
        pairs = [(c.before, c.tool) for c in report.changes if c.before and not c.tool.is_gone]
        earlier = [*report.gone, *(before for before, _ in pairs)]
        redescribed = [old for old, new in pairs if _description(old) != _description(new)]
        listed = {mark for tool in now for mark in _identifiers(tool)}
        self._gone = report.gone
        added = {c.tool.name_at_source: c.tool for c in report.changes if c.before is None}
        self._deleted = [  # Those that are not back for certain.
            tool
            for tool in deleted
            if listed.isdisjoint(_identifiers(tool))
            or _may_differ(tool, added.get(tool.name_at_source))
        ]
        self._deleted_by_mark = {mark: tool for tool in deleted for mark in _identifiers(tool)}
        self._holds = {
            m: t.held_because for t in deleted if t.held_because for m in _identifiers(t)
        }
        refused = {*report.deletions, *report.unlisted_deletions}
        self._refused = unique(
            {t.name: t.description for t in deleted if t.name_at_source in refused}
        )
        self._by_name = {tool.name_at_source: tool for tool in earlier}
        self._by_request = unique({tool: tool.listed_request for tool in earlier})
        self._by_description = unique({t: _description(t) for t in [*report.gone, *redescribed]})

    def inherited_hold_reason(self, change: Change) -> str:
        """Why a deleted tool that this new tool matches was held for review, or "" if none."""
        marks = _identifiers(change.tool) if change.before is None else ()
        return next((self._holds[mark] for mark in marks if mark in self._holds), "")

    def earlier_form(self, change: Change) -> Tool:
        """The version of a tool from before the import or its deletion, or else the current one."""
        marks = request_key(change.tool.binding), change.tool.name_at_source
        return change.before or next(
            filter(None, map(self._deleted_by_mark.get, marks)), change.tool
        )

    def deletion_like(self, change: Change) -> str | None:
        """The name of an admin-deleted tool whose description this tool now has, or None."""
        now = _description(change.tool)
        if change.before and not change.tool.listed_request and _description(change.before) != now:
            return self._refused.get(now)
        return None

    def of(self, change: Change) -> Iterator[Tool]:
        """Yield each earlier or deleted tool that the changed tool may be a renamed version of."""
        tool, before, request = change.tool, change.before, change.tool.listed_request
        namesake = self._by_name.get(tool.name_at_source)
        if _is_unidentified(change):
            yield from self._gone
        if before is None:
            yield from filter(None, [namesake, self._by_request.get(request)])
            if (earlier := self.earlier_form(change)) is tool or _may_differ(earlier, tool):
                yield from self._deleted
        elif namesake in self._gone:
            yield namesake
        if not request and (before is None or _description(before) != _description(tool)):
            yield from filter(None, [self._by_description.get(_description(tool))])


def _may_differ(deleted: Tool, namesake: Tool | None) -> bool:
    """Whether a new tool with a deleted tool's name might in fact be a different tool."""
    if namesake is None or namesake.listed_request:
        return False
    return bool(deleted.held_because) or deleted.description != namesake.description


def _identifiers(tool: Tool) -> set[str]:
    """The values that identify a tool at its source: its name, and its method and path's hash."""
    return {tool.name_at_source, request_key(tool.binding)} - {""}


def _description(tool: Tool) -> str:
    return str(tool.as_listed.get("description", ""))


def _limit_on(earlier: Tool, later: Tool, rules: list[Rule], revoked: Collection[int]) -> str:
    """Describe a restriction on the earlier tool that the later one lacks, or return ""."""
    for rule in (rule for rule in rules if rule.applies_to(earlier)):
        had = set(rule.arguments) - set(rule.lacked_by(earlier))
        had |= set(rule.lost_arguments.get(earlier.name, ()))
        if not rule.applies_to(later) or (
            had.intersection(rule.lacked_by(later)) and not rule.withholds(later)
        ):
            return f"is under the rule {rule}"
    chosen = earlier.overrides
    if earlier.pk in revoked:
        return "was revoked from a group"
    if chosen.get("enabled") is False or earlier.held_because:
        return "was disabled"
    is_gated = (chosen.get("read_only") is False and later.read_only) or (
        chosen.get("sends_outside") and not later.sends_outside
    )
    if is_gated or "input_schema" in chosen or earlier.calls_per_minute or earlier.price_per_call:
        return "has limits that an admin set"
    return ""


def _duplicate_notes(source: Source, added: list[Tool], rules: list[Rule]) -> Iterator[str]:
    """Yield a warning for each rule that covers the added tools only in a duplicate source."""
    if not (added and rules and source.location):
        return
    others = Source.objects.filter(kind=source.kind).exclude(pk=source.pk or 0)
    others_here = [other for other in others if other.location == source.location]
    copies = {request_key(tool.binding) or tool.name_at_source: tool for tool in added}
    pairs = [
        (original, copy)
        for other in others_here
        for original in other.tools.only("name", "name_at_source", "binding", "source")
        if (copy := copies.get(request_key(original.binding) or original.name_at_source))
    ]
    for rule in rules:
        if names := [b.name for a, b in pairs if rule.applies_to(a) and not rule.applies_to(b)]:
            yield (
                f"The rule {rule} covers the same tools in another source at this address, but "
                f"not these: {some_of(names)}."
            )


def _allowance_notes(report: Report) -> Iterator[str]:
    """Yield a warning naming the tools that lose allowances as their method or path changed."""
    allowed = Tool.objects.filter(pk__in=report.rerouted, allowances__isnull=False).distinct()
    if names := list(allowed.values_list("name", flat=True)):
        yield f"Taken out of their allowances, as their method or path changed: {some_of(names)}."
