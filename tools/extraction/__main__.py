"""Runs one reader under memory and CPU limits.

Usage: python -m tools.extraction READER MEGABYTES SECONDS < FILE
"""

import json
import resource
import sys
from importlib import import_module

from tools.extraction import Extracted, UnreadableFile


def main(reader: str, megabytes: int, seconds: int) -> bytes:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))  # Holds if the parent has died.
    if sys.platform == "linux":  # macOS doesn't enforce it.
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
    try:
        module = import_module(f"tools.extraction.readers.{reader}")
        found: Extracted = module.extract(sys.stdin.buffer.read())
        return found.pack()
    except UnreadableFile as error:
        refusal = str(error)
    except MemoryError:
        refusal = f"Reading it needs more than {megabytes} MB of memory. Attach a part."
    except Exception:  # Parsers raise all sorts on a damaged file.
        refusal = "It is damaged, or isn't what its name says. Save or download it again."
    return json.dumps(refusal).encode()


if __name__ == "__main__":
    sys.stdout.buffer.write(main(sys.argv[1], *map(int, sys.argv[2:])))
