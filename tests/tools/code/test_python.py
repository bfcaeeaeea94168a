"""The sandbox is ordinary Python, and reaches nothing outside itself."""

import subprocess
import sys

import pytest

SCRIPT = r"""
import csv, io, json, re, sqlite3, sys, tomllib
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

@dataclass(order=True)
class Sale:
    day: datetime
    total: int

def sales(text):
    for row in csv.DictReader(io.StringIO(text), delimiter=";"):
        yield Sale(datetime.strptime(row["day"], "%d %b %Y"), int(row["total"]))

if __name__ == "__main__":
    first = min(sales("day;total\n02 Jan 2027;5\n29 Mar 2026;7"))
    print(first, first.day.isocalendar())
    print(first.day.replace(hour=12, tzinfo=ZoneInfo("America/Argentina/Salta")).isoformat())
    print("Asia/Kathmandu" in available_timezones())
    print(re.sub(r"(\w+)@(\w+)$", r"\2_\1", "kim@shop\n"), "£".encode("cp1252"), 7**77)
    print(sqlite3.connect(":memory:").execute("SELECT 6 * 7").fetchall(), tomllib.loads("a = 1"))
    print(len(repr(json.loads("[" * 500 + "]" * 500))))
    sys.exit(0)
"""


def test_a_script_prints_what_it_prints_outside(runs):
    outside = subprocess.check_output([sys.executable, "-X", "utf8", "-c", SCRIPT], text=True)

    assert runs(SCRIPT)["result"] + "\n" == outside


def test_a_wrapped_stream_is_flushed_and_maxsize_is_large(runs):
    code = "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\n"

    assert runs(f"{code}print(min(sys.maxsize, 10**12))")["result"] == str(10**12)


def test_a_run_leaves_nothing_for_the_next(runs):
    code = "import random\nprint(hasattr(random, 'mark'), random.random())\nrandom.mark = 1"

    first, second = (runs(code)["result"].split() for _ in range(2))

    assert first[0] == second[0] == "False" and first[1] != second[1]


def test_the_environment_is_empty(runs):
    assert runs("import os; dict(os.environ)")["result"] == "{}"


@pytest.mark.parametrize(
    "code",
    [
        "open({note!r}).read()",
        "open({note!r}, 'w').write('changed')",
        "import os; os.listdir({folder!r})",
        "import urllib.request; urllib.request.urlopen({url!r})",
        "import socket; socket.socket().bind(('127.0.0.1', 0))",
        "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', ('127.0.0.1', {port}))",
        "import socket; socket.socket().connect(('127.0.0.1', {port}))",
    ],
)
def test_files_and_the_network_are_out_of_reach(runs, backend, tmp_path, code):
    (note := tmp_path / "note.txt").write_text("private")
    places = {"note": str(note), "folder": str(tmp_path), "port": backend.server_port}

    call = runs(code.format(url=backend.url, **places))

    assert call["state"] == "failed" and "no files or network" in call["result"]
    assert note.read_text() == "private" and backend.hits == []
