"""Updating rules and assistants when a tool or a source that they name is edited or deleted."""

from collections.abc import Collection
from typing import Any

from django.db.models.signals import pre_delete, pre_save
from django.dispatch import receiver

from tools.models.allowance import Allowance
from tools.models.policy import SOURCE_PREFIX, Assistant, Policy, Rule
from tools.models.source import DeletedSource, Source
from tools.models.tool import Tool

# The fields of a tool that decide which rules cover it, and what they can limit.
IDENTIFYING = {"name", "source", "input_schema", "binding"}


def follow_edits(tools: Collection[Tool]) -> None:
    """Update rules and assistants so that they still cover edited tools. Call it before saving."""
    rules, assistants = list(Rule.objects.all()), list(Assistant.objects.all())
    if not (tools and (rules or assistants or Allowance.objects.exists())):
        return
    edited = set[Policy]()
    stored = Tool.objects.select_related("source").in_bulk([tool.pk for tool in tools])
    for later in tools:
        if (earlier := stored.get(later.pk)) is None:
            continue
        vars(later).pop("argument_names", None)
        if earlier.name != later.name:
            deleted = Tool.history.filter(history_type="-", name=earlier.name)
            is_shared = deleted.exclude(name_at_source=earlier.name_at_source).exists()
            edited |= _rename([*rules, *assistants], earlier.name, later.name, keep=is_shared)
            _end_allowed_name(earlier)
            for allowance in Allowance.objects.filter(ended__contains=[earlier.name]):
                if not allowance.tools.contains(earlier):
                    allowance.end([later.name])
            earlier.name = later.name
        edited.update(rule for rule in rules if rule.follow(earlier, later))
        edited.update(one for one in assistants if one.cover(earlier, later))
    for policy in edited:
        policy.save()


def _rename(policies: list[Policy], old: str, new: str, *, keep: bool) -> set[Policy]:
    """Rename a tool or source in rules and assistants, and return the ones that changed.

    With `keep`, the old name also means something deleted, so rules go on listing it.
    """
    edited = set()
    for policy in policies:
        before = repr(policy.naming)
        if isinstance(policy, Rule):
            if old in policy.exempt or old in policy.ended:
                policy.ended = sorted({*policy.ended, old if old in policy.exempt else new})
            policy.exempt = _renamed(policy.exempt, old, new)
            if old in policy.tools:
                policy.note_successor(old, new)
            names = [new if name == old else name for name in policy.tools]
            policy.tools = list(dict.fromkeys([*(policy.tools if keep else ()), *names]))
            if old in (lost := policy.lost_arguments):
                lost[new] = [*lost.get(new, ()), *(lost[old] if keep else lost.pop(old))]
        else:
            policy.tools = _renamed(policy.tools, old, new)
        if before != repr(policy.naming):
            vars(policy).pop("_tool_names", None)
            edited.add(policy)
    return edited


def _renamed(names: list[str], old: str, new: str) -> list[str]:
    """Copy the list with `old` replaced by `new`, dropping any `new` that was already there."""
    return [new if name == old else name for name in names if name != new]


def _end_allowed_name(tool: Tool) -> None:
    """Record the tool's old name as ended in its allowances, as another tool may take the name."""
    for allowance in Allowance.objects.filter(tools=tool):
        allowance.end([tool.name])


# These are signals so that no way of saving or deleting a row escapes them.


@receiver(pre_save, sender=Tool)
def _follow_tool(instance: Tool, update_fields: Any, **kwargs: Any) -> None:
    if instance.pk and (update_fields is None or IDENTIFYING & update_fields):
        follow_edits([instance])


@receiver(pre_delete, sender=Tool)
def _end_exceptions(instance: Tool, **kwargs: Any) -> None:
    """End a deleted tool's exemptions and allowances, so that no later tool has one by its name."""
    _end_allowed_name(instance)
    for rule in Rule.objects.filter(exempt__contains=[instance.name]):
        rule.end_exemption(instance.name)
        rule.save(update_fields=["exempt", "ended"])


@receiver(pre_save, sender=Source)
def _follow_source(instance: Source, update_fields: Any, **kwargs: Any) -> None:
    old = Source.objects.filter(pk=instance.pk or 0).values_list("name", flat=True).first()
    if old and old != instance.name and "name" in (update_fields or ["name"]):
        policies = [*Rule.objects.all(), *Assistant.objects.all()]
        keep = DeletedSource.objects.filter(name=old).exists()
        for one in _rename(policies, SOURCE_PREFIX + old, SOURCE_PREFIX + instance.name, keep=keep):
            one.save()


@receiver(pre_delete, sender=Source)
def _remember_source(instance: Source, **kwargs: Any) -> None:
    DeletedSource(pk=instance.pk, name=instance.name).save()
