from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from assistant.profiles import writer
from assistant.profiles.status import estimate_import
from selection.embedding import ModelUnavailable
from selection.refresh import embed_pending
from tools.errors import SourceError
from tools.importing.changes import Report
from tools.importing.preview import Options, Plan, preview
from tools.importing.sync import apply
from tools.models import Source
from tools.sources.http.documents import fetch_document, open_document
from tools.sources.openapi.forms import chosen_config


class Command(BaseCommand):
    help = "Import or update the tools of an OpenAPI document, a tools/list file or MCP servers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("location", metavar="FILE_OR_URL")
        add("--source", required=True, metavar="NAME", help="Use the same name to update it.")
        add("--base-url", default="", metavar="URL", help="Where calls are sent.")
        add("--grant", action="append", default=[], metavar="GROUP", help="May be repeated.")
        add("--trust-hints", action="store_true", help="Let reads run without approval.")
        add("--warm", action="store_true", help="Opt those reads in to warming.")
        for flag, name, about in (
            ("--tag", "tags", "Import only the operations with this tag."),
            ("--path", "paths", "Only those at or under this path. * matches anything."),
            ("--method", "methods", "Only those with this method."),
            ("--open-header", "open_headers", "Let arguments set this header."),
        ):
            add(flag, dest=name, action="append", default=[], metavar=flag[2:].upper(), help=about)
        add("--no-filter", action="store_true", help="Forget the stored filter.")
        add("--flag-reads", action="store_true", help="Reads that state nothing send data outside.")
        add("--skip-profiles", action="store_true", help="Have no model describe the tools yet.")
        add("--dry-run", action="store_true", help="Show what would change, and change nothing.")

    def handle(self, *, location: str, source: str, dry_run: bool, **given: Any) -> None:
        try:
            config = chosen_config(given, clear_filter=given["no_filter"])
        except ValidationError as error:
            raise CommandError(error.messages[0]) from None
        options = Options(
            name=source,
            base_url=given["base_url"],
            groups=given["grant"],
            trust_hints=given["trust_hints"],
            warm=given["warm"],
            allow_commands=True,
            config=config,
        )
        try:
            if "://" in location:
                known = Source.objects.filter(name=source).first()
                document = fetch_document(location, source=known)
            else:
                document = open_document(Path(location))
            plans = preview(document, options)
            flag = given["flag_reads"]
            skip = given["skip_profiles"]
            estimates = [self._profile_note(plan, skip=skip) for plan in plans]
            with transaction.atomic():
                reports = [
                    p.report if dry_run else apply(p, flag_unstated_reads=flag) for p in plans
                ]
                for plan in plans if skip and not dry_run else ():
                    writer.stop(plan.source)
        except SourceError as error:
            raise CommandError(error) from None
        for plan, report in zip(plans, reports, strict=True):
            self._show(plan.source, report)
            if dry_run and (reads := ", ".join(map(str, report.unstated_reads))):
                self.stdout.write(f"Not said to keep data inside (see --flag-reads): {reads}")
        for note in filter(None, estimates):
            self.stdout.write(note)
        if dry_run:
            self.stdout.write("Nothing was changed.")
            return
        try:
            embed_pending(progress=self._show_progress)
        except ModelUnavailable as error:
            self.stderr.write(f"The tools rank by keywords until they can be embedded. {error}")
        if not any(plan.source.groups.exists() for plan in plans):
            self.stdout.write("Tools must be granted before use: in the admin, or with --grant.")

    def _profile_note(self, plan: Plan, *, skip: bool) -> str:
        estimate = estimate_import(plan.source, plan.report)
        if estimate and (skip or writer.is_paused(plan.source)):
            return (
                f"{estimate} They wait for `toolcrib write_profiles --source {plan.source.name}`."
            )
        return estimate and f"{estimate} Celery writes them, unless --skip-profiles is given."

    def _show_progress(self, done: int, total: int) -> None:
        if self.stdout.isatty():
            self.stdout.write(f"\rEmbedded {done:,} of {total:,}", ending="\n" * (done == total))
            self.stdout.flush()

    def _show(self, source: Source, report: Report) -> None:
        write = self.stdout.write
        for tool, action, fields, *_ in report.changes:
            if action == "added" and tool.name != tool.name_at_source:
                write(f"Renamed {tool.name_at_source} to {tool.name}")
            elif fields:
                write(f"{action.capitalize()} {tool.name}: {', '.join(fields)}")
        for name, why in report.skipped.items():
            write(f"Skipped {name}: {why}")
        for note in report.notes:
            write(note)
        if source.suggested_credential and not hasattr(source, "credential"):
            write("The document asks for a credential. Enter it on the source's page in the admin.")
        enabled = [change.tool for change in report.changes if change.tool.enabled]
        gated = sum(not tool.read_only for tool in enabled)
        where = f" Calls go to {source.url.partition('?')[0]}" if source.url else ""
        write(f"{source.name}: {report.summary}. Approval is needed for {gated:,}.{where}")
