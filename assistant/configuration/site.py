"""Exporting the whole site, and applying a file to it: all of it or nothing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.contrib.auth.models import Group
from django.db import transaction

from assistant.configuration import policies
from assistant.configuration.connected_models import apply_models, export_models
from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.people import People, names_of
from assistant.configuration.reading import ConfigurationFile
from assistant.configuration.schema import Configuration
from assistant.configuration.sources.section import SourceUpdate, export_sources, prepare_sources
from assistant.configuration.variables import Variables
from assistant.configuration.writing import differences, entry_name
from assistant.profiles.status import estimate_due
from tools.db import advisory_lock
from tools.encryption import check_keys
from tools.models import Source, Tool
from tools.registry.editing import lock_registry
from tools.sources import traits_of
from tools.text import some_of

_ONE_AT_A_TIME = 0x6170706C79


class Outcome(NamedTuple):
    changes: list[str]  # Lines to show. Empty if the site already was as the file says.
    notes: list[str]


def export_site(variables: Variables, *, only_sources: list[str] | None = None) -> dict[str, Any]:
    """Export the site's configuration as a dict of the file's sections, except `listings`."""
    rows = Source.objects.all()
    if only_sources is not None:
        rows = rows.filter(name__in=only_sources)
    sources, budgets = export_sources(rows, variables), policies.export_budgets()
    holders = [*budgets, *(grant for source in sources for grant in source["grants"])]
    sections = {
        "groups": names_of(Group.objects.all()),
        "users": sorted({entry["user"] for entry in holders if "user" in entry}),
        "missing": policies.export_missing(),
        "system_prompt": policies.export_system_prompt(),
        "models": export_models(variables),
        "sources": sources,
        "assistants": policies.export_assistants(),
        "rules": policies.export_rules(),
        "allowances": policies.export_allowances(),
        "budgets": budgets,
    }
    return {name: section for name, section in sections.items() if section}


@advisory_lock(_ONE_AT_A_TIME)  # Sources are read long before they are written.
def apply_file(file: ConfigurationFile, *, dry_run: bool) -> Outcome:
    """Apply a configuration file in one transaction, and return the changes and notes to show.

    Raises InvalidFile. A dry run is rolled back at its end.
    """
    content, variables = file.content, Variables()
    named = [source.name for source in content.sources]
    try:
        with at():
            check_keys()
        updates = prepare_sources(content, file.path.parent, variables)  # Slow, so before the lock.
        with transaction.atomic():
            lock_registry()
            before, people = export_site(Variables(), only_sources=named), People()
            stricter = _write(content, updates, people, variables)
            after = export_site(Variables(), only_sources=named)
            changes = list(differences(before, after))
            changes += [line for update in updates for line in update.changes]
            changes += people.changes + variables.changes
            estimates = estimate_due(
                [update.entry.name for update in updates if update.is_imported]
            )
            warnings = policies.rule_warnings()
            transaction.set_rollback(dry_run or not changes)
    except Mistake as mistake:
        raise file.refusal(Mistake(variables.redact(str(mistake)), *mistake.place)) from None
    notes = [variables.redact(note) for update in updates for note in update.notes]
    notes = list(dict.fromkeys([*notes, *stricter, *warnings]))
    if missing := after.get("missing"):
        notes.append(f"Rules or assistants name these, which are missing: {some_of(missing)}")
    return Outcome(
        changes, [*notes, *variables.notes, *estimates, *_notes_on_omitted(content, before)]
    )


def _notes_on_omitted(content: Configuration, site: dict[str, Any]) -> Iterator[str]:
    """Yield a note for each section, listing the site's entries that the file does not mention."""
    sources = [{"name": s.name} for s in Source.objects.all() if not traits_of(s).installed]
    for section in ("models", "sources", "assistants", "rules", "allowances", "budgets"):
        stored = map(entry_name, sources if section == "sources" else site.get(section, []))
        named = {entry.name for entry in getattr(content, section)}
        if section in content.model_fields_set and (left := [n for n in stored if n not in named]):
            yield f"These {section} are not in the file, and stay as they are: {some_of(left)}"


def _write(
    content: Configuration, updates: list[SourceUpdate], people: People, variables: Variables
) -> list[str]:
    """Save each section of the file, after the sections that it can refer to. Return notes."""
    people.groups(content.groups, create=True)
    people.add_users(content.users)
    if content.system_prompt is not None:
        with at("system_prompt"):
            policies.apply_system_prompt(content.system_prompt)
    apply_models(content.models, people, variables)
    new_sources = [update.entry.name for update in updates if update.is_new]
    # Sources that exist go first, so that a tool they rename frees its name for a new source's.
    for position, update in sorted(enumerate(updates), key=lambda pair: pair[1].is_new):
        with at("sources", position):
            update.write(people)
    for position, assistant in enumerate(content.assistants):
        with at("assistants", position):
            policies.apply_assistant(assistant, people, missing=content.missing)
    # A file that adds a source says which tools its names mean, as it does on a new site.
    created = set(Tool.objects.filter(source__name__in=new_sources).values_list("name", flat=True))
    notes = []
    for position, rule in enumerate(content.rules):
        with at("rules", position):
            notes += policies.apply_rule(rule, people, missing=content.missing, created=created)
    for position, allowance in enumerate(content.allowances):
        with at("allowances", position):
            notes += policies.apply_allowance(allowance, people, created=created)
    for position, budget in enumerate(content.budgets):
        with at("budgets", position):
            policies.apply_budget(budget, people)
    return notes
