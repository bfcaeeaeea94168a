"""Extracting a Jupyter notebook's cells and outputs as text, leaving out pictures."""

import json
from collections.abc import Iterator
from typing import Any

from tools.extraction import PICTURE, Extracted, counted, join_within_limit


def extract(data: bytes) -> Extracted:
    cells = enumerate(json.loads(data)["cells"], 1)
    text = join_within_limit(line for pair in cells for line in _cell(*pair))
    return Extracted("application/x-ipynb+json", text, counted(text.count(PICTURE), "picture"))


def _cell(number: int, cell: dict[str, Any]) -> Iterator[str]:
    yield f"\n[Cell {number}, {cell['cell_type']}]\n{''.join(cell['source'])}"
    yield from (PICTURE for _ in cell.get("attachments", ()))
    for output in cell.get("outputs", ()):
        forms = output.get("data", {})
        said = output.get("text") or forms.get("text/markdown") or forms.get("text/plain", "")
        if output["output_type"] == "error":
            said = f"{output['ename']}: {output['evalue']}"
        yield f"[Output]\n{''.join(said)}"
        if any(form.startswith("image/") for form in forms):
            yield PICTURE
