"""The folders mirror the source. `browser` and `faults` test the whole; `support` is shared."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
