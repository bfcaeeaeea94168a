"""How long `toolcrib export` and `apply` take, and how long the file is.

Usage: python -m benchmarks.configuration CATALOGUE [--tools 500 5000]

CATALOGUE is an MCP tools/list file, whose tools are repeated. The commands run in this process and
embed nothing, so the start of a process and the embedding of new tools are not counted.
"""

import json
import os
import tempfile
import time
from argparse import ArgumentParser
from io import StringIO
from itertools import cycle
from pathlib import Path
from statistics import median
from unittest.mock import patch

import django
from django.core.management import call_command

from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers


def timed(*words):
    started = time.monotonic()
    call_command(*map(str, words), stdout=StringIO())
    return time.monotonic() - started


def write_site(file, names, *, kept_from_support):
    source = {"name": "many", "kind": "http", "url": "http://127.0.0.1:9", "listing": "tools.jsonl"}
    source["overrides"] = [{"tools": names[::10], "timeout_seconds": 5}]
    source["grants"] = [{"group": "managers"}, {"group": "support", "except": [kept_from_support]}]
    file.write_text(json.dumps({"sources": [source]}))


def measure(catalogue, size, folder):
    from tools.models import Source

    names, site = [f"tool_{n}" for n in range(size)], folder / "site.yaml"
    with (folder / "tools.jsonl").open("w") as listing:
        for name, tool in zip(names, cycle(catalogue), strict=False):
            entry = {"name": name, "description": tool["description"], "binding": {}}
            print(json.dumps(entry | {"input_schema": tool["inputSchema"]}), file=listing)

    def change(name, *options):
        write_site(site, names, kept_from_support=name)
        return timed("apply", site, *options)

    Source.objects.all().delete()
    figures = {"`apply`, adding the source": change(names[0])}
    figures["`export site.yaml`"] = median(timed("export", folder / "out.yaml") for _ in range(3))
    figures["`apply`, with no change"] = median(
        timed("apply", folder / "out.yaml") for _ in range(3)
    )
    figures["`apply --dry-run`, with one grant changed"] = median(
        change(name, "--dry-run") for name in names[1:4]
    )
    figures["`apply`, with one grant changed"] = median(change(name) for name in names[1:4])
    lines = len((folder / "out.yaml").read_text().splitlines())
    return {name: f"{seconds:.2f} s" for name, seconds in figures.items()} | {"Lines": f"{lines}"}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("--tools", type=int, nargs="+", default=[500, 5000])
    given = parser.parse_args()
    catalogue = json.loads(given.catalogue.read_text())["tools"]
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"TOOLCRIB_HOME": home, "DATABASE_URL": "", "REDIS_URL": ""}
        os.environ["DJANGO_SETTINGS_MODULE"] = "assistant.site.settings"
        os.environ["TOOLCRIB_PROFILE_MODEL"] = "off"
        with running_servers(Home.from_environment()):
            django.setup()
            timed("prepare")
            with patch("assistant.management.commands.apply.embed_pending"):
                columns = [measure(catalogue, size, Path(home)) for size in given.tools]
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
