"""The share of each API's writes whose card gets a look-up: python -m benchmarks.look_ups FILE…"""

import os
import sys
from pathlib import Path

import django


def main(documents: list[str]) -> None:
    from tools.effects.reads import record_read
    from tools.models import Source, Tool
    from tools.permissions import Permitted
    from tools.sources import openapi
    from tools.sources.http.documents import open_document

    print("| Document | Writes | With an id in the path | Of those, looked up | Of all |")
    print("|---|--:|--:|--:|--:|")
    for document in map(Path, documents):
        tools = {
            one.name: Tool(
                source_id=1, name=one.name, input_schema=one.input_schema, binding=one.binding
            )
            for one in openapi.read(open_document(document), Source(), set()).listing.tools
        }
        permitted = Permitted(tools)
        writes = [t for t in tools.values() if t.binding.get("method") not in ("GET", "HEAD")]
        found = [
            "{" in tool.binding["path"]
            for tool in writes
            if record_read(tool, dict.fromkeys(tool.input_schema.get("required", ()), 1), permitted)
        ]
        with_id = sum("{" in tool.binding["path"] for tool in writes)
        shares = f"{sum(found) / max(with_id, 1):.0%} | {len(found) / len(writes):.0%}"
        print(f"| {document.stem} | {len(writes)} | {with_id} | {shares} |")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "assistant.site.settings"
    django.setup()
    main(sys.argv[1:])
