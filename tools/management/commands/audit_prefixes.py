import json
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.template.defaultfilters import truncatechars

from tools.calls.arguments import Rejected
from tools.db import storable
from tools.models import Call, Tool
from tools.schemas.validation import validate_schema
from tools.warming.audit import Audit, tool_of
from tools.warming.recordings import Recording

BUDGET = 20_000_000  # Enough for every prefix of a call of 3,000 tokens.
SECONDS = 30


class Command(BaseCommand):
    help = "Judge every prefix of a call as if it had been dispatched. Nothing is run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("call", help="a stored call's id, or a JSON file: a list of fragments")
        parser.add_argument("--schema", type=Path, help="for a file: a JSON Schema or an MCP tool")
        parser.add_argument(
            "--per-second", type=float, default=110, help="for a file: fragments a second (110)"
        )

    def handle(self, *, call: str, schema: Path | None, per_second: float, **options: Any) -> None:
        recording, tool = _from_files(Path(call), schema, per_second) if schema else _stored(call)
        if not recording.text:
            raise CommandError("The call has no argument text, so it has no prefixes.")
        timing = f"assuming {per_second:g} a second" if schema else "as recorded"
        for line in _report(Audit(recording, tool, budget=BUDGET, seconds=SECONDS), timing):
            self.stdout.write(storable(line))


def _stored(call_id: str) -> tuple[Recording, Tool]:
    try:
        call = Call.objects.get(pk=call_id)
    except (Call.DoesNotExist, ValidationError):
        raise CommandError(f"No call has the id {call_id}. For a file, add --schema.") from None
    if (tool := tool_of(call)) is None:
        raise CommandError(f"No tool is named {call.name!r}, so there is no schema to judge by.")
    return Recording.of_call(call), tool


def _from_files(path: Path, schema_path: Path, per_second: float) -> tuple[Recording, Tool]:
    fragments, schema = _read(path), _read(schema_path)
    if not isinstance(fragments, list) or not all(isinstance(f, str) for f in fragments):
        raise CommandError(f"{path} must hold a JSON list of strings, one for each fragment.")
    if not per_second > 0:
        raise CommandError("--per-second must be more than 0.")
    if isinstance(schema, dict):
        schema = schema.get("inputSchema", schema)
    try:
        validate_schema(schema)
    except ValidationError as error:
        raise CommandError(f"{schema_path}: {error.message}") from None
    return Recording.of_fragments(fragments, per_second=per_second), Tool(input_schema=schema)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise CommandError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{path} is not JSON: {error}.") from None


def _report(audit: Audit, timing: str) -> Iterator[str]:
    recording = audit.recording
    size = f"{len(recording.text):,} characters in {len(recording.ends):,} fragments"
    yield f"{size}, over {recording.times[-1]:,.0f} ms ({timing})."
    if isinstance(audit.final, Rejected):
        yield f"The whole call is rejected, so every valid prefix is wrong. {audit.final.reason}"
    if audit.sampled:
        yield f"Judging every prefix would take too long: the counts are of {len(audit.judged):,}."
    yield "\nParsing   Prefixes  Parsed   Valid  Valid but wrong"
    for name, (parsed, valid, wrong) in audit.tallies.items():
        yield f"{name:<8}  {len(audit.judged):>8,}  {parsed:>6,}  {valid:>6,}  {wrong:>15,}"
    if not audit.firings:
        yield "\nNo rule would have fired: the required fields were never written."
    for firing in audit.firings:
        when = f"fragment {firing.fragment:,}, {firing.early_ms:,.0f} ms early"
        yield f"\n{firing.rule}: {when}, {firing.outcome}"
        yield f"  would send  {truncatechars(firing.arguments, 200)}"
        yield f"  unwritten   {truncatechars(', '.join(firing.unwritten), 200) or '(nothing)'}"
