"""What release 0.1.0 stored opens whole, in place and from its backup, and work goes on."""

import hashlib
import json
import re
import subprocess
from zipfile import ZipFile

import httpx
import psycopg
import pytest

from assistant.embedded.programs import SERVERS, installed
from assistant.embedded.servers import running_servers
from tests import ROOT
from tests.assistant.embedded.installation import Installation
from tests.support.backend import Backend
from tests.support.chat import Person, eventually
from tests.support.model import ScriptedModel
from tests.upgrade.make_fixture import BACKEND_PORT, FORMAT_1, MAIL, PASSWORD, WIRES, environment

FACTS = json.loads((FORMAT_1 / "facts.json").read_text())
BACKUP = FORMAT_1 / "backup.zip"


def test_the_released_migrations_are_unchanged():
    lines = (FORMAT_1 / "migrations.sha256").read_text().splitlines()
    released = {name: digest for digest, name in map(str.split, lines)}

    now = {name: hashlib.sha256((ROOT / name).read_bytes()).hexdigest() for name in released}

    assert now == released != {}


def lay_out_old_home(home):
    """The home as the old release left it, rebuilt with Postgres's own tool and none of ours."""
    with ZipFile(BACKUP) as archive:
        archive.extractall(home.folder())
    (home.path / "files").rename(home.path / "media")
    with running_servers(home):
        restore = [installed(SERVERS) / "pg_restore", f"--dbname={home.database_url}"]
        subprocess.run([*restore, home.path / "database.dump"], check=True)
        with psycopg.connect(home.database_url) as database:
            # Budgets are monthly, and the fixture ages.
            database.execute("UPDATE assistant_spend SET month = date_trunc('month', now())")


@pytest.fixture(scope="module", params=["in place", "from a backup"])
def old(request, tmp_path_factory):
    """Today's Toolcrib, running on the old data."""
    with ScriptedModel() as model, Backend(BACKEND_PORT) as backend:
        site = Installation(tmp_path_factory.mktemp("upgraded"), **environment(model))
        site.model, site.backend, site.in_place = model, backend, request.param == "in place"
        site.alice, site.bob = (Person(site.http.base_url, t) for t in FACTS["tokens"].values())
        if site.in_place:
            lay_out_old_home(site.home)
        else:
            restored = site.run("restore", BACKUP)
            assert restored.returncode == 0, restored.stderr
        try:
            site.up()
            yield site
        finally:
            site.stop()
        assert model.violations == []


def within(new, old):
    """`new` without the fields that `old` lacks, since a release may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


@pytest.mark.parametrize("wire", WIRES)
def test_a_conversation_reads_the_same_and_goes_on(old, wire):
    before = FACTS["conversations"][wire]
    [file] = before["messages"][0]["attachments"]
    before["turns"][0]["cost"] = 0.25  # The tool's price, which 0.1.0 stored but did not show.

    assert within(old.alice.reads(before["id"]), before) == before
    assert old.alice.http.get(f"/api/attachments/{file['id']}/").content == b"Invoice 4471"
    assert old.alice.says("And then?", to=before["id"]).text == "Done."
    sent = old.model.requests[-1]
    assert sent.wire == wire
    for text in (
        "Answer as our help desk.",
        "Invoice 4471",
        "file_1",
        "receipt-",
        "It is **open**.",
    ):
        assert text in str(sent.body)


def test_a_waiting_approval_runs_in_place_but_not_from_a_backup(old):
    old.alice.approves(FACTS["approval"])

    [call] = old.alice.calls_in(FACTS["waiting"]["id"])
    assert call["state"] == ("done" if old.in_place else "withdrawn")
    assert old.backend.ran.count(("send_mail", MAIL)) == old.in_place


def test_shared_and_personal_credentials_are_still_sent(old):
    old.model.will_call("find_invoices", client="Acme")
    old.model.will_call("today")

    old.alice.says("Look at both")

    shared, personal = (hit.headers for hit in old.backend.hits[-2:])
    assert (shared["Authorization"], shared["X-Team"]) == ("Bearer shared-secret", "blue")
    assert personal["Authorization"] == "Bearer personal-secret"


def test_admins_choices_and_users_notes_are_kept(old):
    tools = {tool["name"]: tool for tool in old.alice.http.get("/api/tools/").json()["results"]}
    assert tools["find_invoices"]["description"] == "Find what a client was billed."
    assert not tools.keys() & {"revoked", "disabled"}

    old.model.will_call("recall_notes")
    old.model.will_call("gated")

    assert old.alice.says("Where did I park?").approvals
    assert "Parks on level 3" in old.model.requests[-1].results[-1]


def test_examples_and_budgets_are_kept(old):
    with psycopg.connect(old.home.database_url) as database:
        examples = database.execute("SELECT text FROM selection_example").fetchall()
        limits = database.execute("SELECT tokens, cost FROM assistant_budget").fetchall()

    assert examples == [("Who still owes us money?",)]
    assert set(limits) >= {(None, 50), (1, None)}
    if old.in_place:
        assert "budget of 1 tokens is used up" in old.bob.says("One more").detail


def test_vectors_that_had_users_messages_mixed_in_are_made_again(old):
    def embedded():
        with psycopg.connect(old.home.database_url) as database:
            return database.execute("SELECT dimensions FROM selection_embedding").fetchall()

    assert set(eventually(embedded)) == {(384,)}


def test_profiles_of_existing_tools_wait_for_an_admin(old):
    with psycopg.connect(old.home.database_url) as database:
        states = database.execute("SELECT automatic FROM selection_profilewriting").fetchall()

    assert set(states) == {(False,)}


def test_a_password_still_signs_in(old):
    with httpx.Client(base_url=old.http.base_url, trust_env=False) as browser:
        form = browser.get("/accounts/login/").text
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[1]
        fields = {"login": "alice", "password": PASSWORD, "csrfmiddlewaretoken": token}
        browser.post("/accounts/login/", data=fields)

        assert browser.get("/api/me/").is_success
