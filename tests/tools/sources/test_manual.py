"""The examples in docs/tools.md, run as they are written."""

import json
import re
import shlex
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests import ROOT
from tests.support.backend import Backend
from tests.tools.sources.helpers import call, import_command
from tools.importing.endpoints import add_endpoint
from tools.importing.python_tools import register_python_tools
from tools.models import User

PAGE = (ROOT / "docs/tools.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def backend(db):
    with Backend() as backend:
        yield backend


def test_the_openapi_document_and_the_tool_list(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.yaml").write_text(example("yaml"))
    Path("desk.json").write_text(example("json"))
    for line in re.findall(r"^toolcrib import_tools (.*)", PAGE, re.MULTILINE):
        import_command(*shlex.split(line.replace("https://shop.example", backend.url)))

    call("amend_order", {"id": 7, "notify": True, "note": "Ring twice"})
    call("search_orders", {"customer": "Acme"})

    assert [(hit.method, hit.path, hit.arguments) for hit in backend.hits] == [
        ("PATCH", "/api/orders/7?notify=true", {"note": "Ring twice"}),
        ("POST", "/api/search_orders", {"customer": "Acme"}),
    ]


def test_the_endpoint(backend):
    form = dict(re.findall(r"^\| (Name|Method|URL|Schema) \| `(.*)` \|$", PAGE, re.MULTILINE))
    add_endpoint(
        name=form["Name"],
        description="",
        method=form["Method"],
        url=form["URL"].replace("https://shop.example", backend.url),
        input_schema=json.loads(form["Schema"]),
    )

    call("track_parcel", {"number": "A1", "lang": "de"})

    assert backend.hits[0].path == "/parcels/A1?lang=de"


def test_the_python_function_found_by_its_entry_point(db, tmp_path, monkeypatch):
    [(group, points)] = tomllib.loads(example("toml"))["project"]["entry-points"].items()
    (tmp_path / "acme_tools.py").write_text(example("python"))
    (installed := tmp_path / "acme-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nacme = {points['acme']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    register_python_tools()

    day = str(date.today() + timedelta(days=3))
    result = call("days_until", {"day": day}, user=User(username="alice"))

    assert result.text == "3 days to go, alice."
