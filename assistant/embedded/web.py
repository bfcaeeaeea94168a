"""`toolcrib serve`: one web worker and nothing else, as `up` and containers run it."""

import argparse
import errno
import http.client
import os
import socket
import time
from contextlib import closing, suppress

from assistant.embedded.errors import SetupError

SUMMARY = "Run one web worker and nothing else."
LOOPBACK = "127.0.0.1"


def port_number(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError("must be a number from 1 to 65535")
    return int(text)


def add_address_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default=LOOPBACK, help="address to listen on (%(default)s)")
    parser.add_argument("--port", default=8000, type=port_number, help="port (%(default)s)")


def listen(host: str, port: int, *, tries: int = 10) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and tries > 1:
            time.sleep(0.1)  # The workers of a supervisor that was just killed are letting go.
            return listen(host, port, tries=tries - 1)
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise SetupError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host."
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Drop a client that has taken nothing for a minute.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 60_000)
    return listener


def status_at(host: str, port: int, path: str) -> int | None:
    """The HTTP status that a server on this machine answers a GET with, or None if it doesn't."""
    connection = http.client.HTTPConnection(host, port, timeout=1)
    with closing(connection), suppress(OSError):
        connection.request("GET", path, headers={"Host": "localhost"})
        return connection.getresponse().status
    return None


def refuse_bad_settings() -> None:
    """Raise SetupError if any setting is unusable.

    `prepare` checks this too, but may have run on another machine.
    """
    from assistant.operations.checks import problems

    if problem := " ".join(problems()):
        raise SetupError(problem)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="toolcrib serve", description=SUMMARY)
    add_address_options(parser)
    parser.add_argument("--fd", type=int, help="serve this open socket instead")
    parser.add_argument("--after-fd", type=int, help="load now, but serve once this pipe closes")
    options = parser.parse_args(arguments)
    if options.fd is None:
        listener = listen(options.host, options.port)
    else:
        listener = socket.socket(fileno=options.fd)
        listener.set_inheritable(False)

    try:
        # Not above, since `up` imports this module too.
        from assistant.site.server import DrainingServer

        refuse_bad_settings()
    finally:  # Also before failing: `prepare` meets the same bad setting, and reports it once.
        if options.after_fd is not None:
            os.read(options.after_fd, 1)
    DrainingServer().run(sockets=[listener])
