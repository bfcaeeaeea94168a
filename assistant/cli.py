"""The `toolcrib` command: Django's management commands, and two that start before Django does."""

import io
import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured

from assistant.embedded.errors import SetupError

OUTSIDE_DJANGO = {"up": "assistant.embedded.up", "serve": "assistant.embedded.web"}
OUR_PACKAGES = ("assistant", "selection", "tools")


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "assistant.site.settings")
    arguments = sys.argv[1:]
    try:
        if arguments in ([], ["-h"], ["--help"]):
            print(usage())
        elif arguments == ["--version"]:
            print(import_module("importlib.metadata").version("toolcrib"))
        elif arguments[0] in OUTSIDE_DJANGO:
            import_module(OUTSIDE_DJANGO[arguments[0]]).main(arguments[1:])
        else:
            manage(arguments)
    except (SetupError, ImproperlyConfigured) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def manage(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line

    from assistant.operations.outages import explain, is_outage

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Exports are read back as that, in any locale.
    try:
        # Loaded here, because Django reports a bad setting as an unknown command.
        import_module(os.environ["DJANGO_SETTINGS_MODULE"])
        execute_from_command_line(["toolcrib", *arguments])
    except Exception as error:
        if is_outage(error) and "--traceback" not in arguments:
            raise SetupError(explain(error)) from error
        raise


def usage() -> str:
    import django
    from django.core.management import get_commands, load_command_class

    django.setup()
    commands = {name: import_module(module).SUMMARY for name, module in OUTSIDE_DJANGO.items()}
    for name, app in sorted(get_commands().items()):
        if app.partition(".")[0] in OUR_PACKAGES:
            commands[name] = load_command_class(app, name).help
    lines = [
        f"  {name:<20}{text.partition('. ')[0].rstrip('.')}" for name, text in commands.items()
    ]
    more = "`toolcrib COMMAND --help` describes one. `toolcrib help` lists Django's commands too."
    return "\n".join(["usage: toolcrib COMMAND [OPTIONS]", "", *lines, "", more])
