"""Naming the format of a file that no reader takes."""

import puremagic

from tools.extraction import UnreadableFile


def refusal_of(name: str, data: bytes) -> UnreadableFile:
    try:
        known = puremagic.magic_string(data, name)[0]
        what = f"Its format ({known.name}) isn't read."
    except (puremagic.PureError, IndexError):
        what = "It holds bytes that aren't text, such as NUL, and its format is unknown."
    return UnreadableFile(f"{what} Attach text, CSV, PDF, an Office file, mail or an image.")
