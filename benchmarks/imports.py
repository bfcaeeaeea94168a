"""How long `toolcrib import_tools` takes, from starting the command to the last embedding.

Usage: python -m benchmarks.imports DOCUMENT [--times 1 2 4]

DOCUMENT is an OpenAPI document or a tools/list file. Each run imports it into an empty registry
with its operations repeated that many times, to show how the time grows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import django

from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers


def toolcrib(*arguments: str) -> tuple[float, float]:
    """Seconds on the clock, and of the command's own processor time."""
    began, used = time.monotonic(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "assistant", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began, sum(os.times()[2:4]) - used


def repeated(data: dict[str, Any], times: int) -> dict[str, Any]:
    if "tools" in data:
        tools = [t | {"name": f"{t['name']}_{n}"} for n in range(times) for t in data["tools"]]
        return {"tools": tools}
    paths = {f"/{n}{path}": item for n in range(times) for path, item in data["paths"].items()}
    return data | {"paths": paths}


def measure(document: Path, all_times: list[int], scratch: Path) -> None:
    from selection.models import Embedding
    from tools.models import Source, Tool
    from tools.schemas.spec import estimate_tokens
    from tools.sources.http.documents import open_document
    from tools.text import compact

    toolcrib("migrate")
    # The first import may have to download the embedding model.
    (scratch / "one.json").write_text('{"tools": [{"name": "one"}]}')
    toolcrib("import_tools", str(scratch / "one.json"), "--source=measured")
    print(f"{'tools':>7}{'import s':>10}{'CPU s':>7}{'ms a tool':>11}{'repeat s':>10}")
    for times in all_times:
        Source.objects.all().delete()
        file = document
        if times > 1:
            file = scratch / "repeated.json"
            file.write_text(json.dumps(repeated(open_document(document).data, times)))
        first, processor = toolcrib("import_tools", str(file), "--source=measured")
        again, _ = toolcrib("import_tools", str(file), "--source=measured")
        count = Embedding.objects.count()
        print(f"{count:7,}{first:10.1f}{processor:7.1f}{first / count * 1000:11.1f}{again:10.1f}")
    tools = Tool.objects.all()
    for label, schemas in {
        "full": [tool.input_schema for tool in tools],
        "sent": [tool.spec.schema for tool in tools],
    }.items():
        sizes = [estimate_tokens(compact(schema)) for schema in schemas]
        print(
            f"Estimated tokens, {label}: mean {sum(sizes) / len(sizes):,.0f}, most {max(sizes):,}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 2, 4])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"TOOLCRIB_HOME": home, "DATABASE_URL": "", "REDIS_URL": ""}
        os.environ["DJANGO_SETTINGS_MODULE"] = "assistant.site.settings"
        with running_servers(Home.from_environment()):
            django.setup()
            measure(given.document, given.times, Path(home))


if __name__ == "__main__":
    main()
