"""python -m assistant.attachments.extraction KIND MAX_CHARACTERS MEGABYTES SECONDS < FILE"""

import io
import json
import resource
import sys
import zipfile
from importlib import import_module

from assistant.attachments.extraction import Extracted, UnreadableFile

NAMES = {"pdf": "a PDF", "office": "a DOCX or XLSX file", "image": "an image"}


def main(kind: str, max_characters: int, megabytes: int, seconds: int) -> bytes:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))  # Holds if the parent has died.
    if sys.platform == "linux":  # macOS doesn't enforce it.
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
    try:
        data = sys.stdin.buffer.read()
        reader = _office(data) if kind == "office" else kind
        found: Extracted = import_module(f"assistant.attachments.extraction.{reader}").extract(
            data, max_characters
        )
        return found.pack()
    except UnreadableFile as error:
        refusal = str(error)
    except MemoryError:
        refusal = f"Reading it needs more than {megabytes} MB of memory. Attach a part."
    except Exception as error:  # Parsers raise all sorts on a damaged file.
        refusal = f"It is damaged, or isn't {NAMES[kind]} ({type(error).__name__})."
    return json.dumps(refusal).encode()


def _office(data: bytes) -> str:
    folders = {name.partition("/")[0] for name in zipfile.ZipFile(io.BytesIO(data)).namelist()}
    if "word" in folders:
        return "document"
    if "xl" in folders:
        return "workbook"
    raise UnreadableFile(
        "It is an archive, or a kind of document other than DOCX and XLSX. Try a PDF."
    )


if __name__ == "__main__":
    sys.stdout.buffer.write(main(sys.argv[1], *map(int, sys.argv[2:])))
