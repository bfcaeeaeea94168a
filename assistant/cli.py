"""The `toolcrib` command."""

import os
import sys

from assistant.local.errors import SetupError


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "assistant.site.settings")
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line(["toolcrib", *sys.argv[1:]])
    except SetupError as error:
        sys.exit(str(error))
