"""What release 0.1.0 stored opens whole, in place and from its backup, and work goes on."""

import hashlib

import psycopg
import pytest
import yaml

from tests import ROOT
from tests.support.chat import eventually
from tests.upgrade.make_fixture import MAIL, PASSWORD
from tests.upgrade.old_site import WAYS, WIRES, upgraded, within


@pytest.fixture(scope="module", params=WAYS)
def old(request, tmp_path_factory):
    with upgraded(1, tmp_path_factory.mktemp("upgraded"), way=request.param) as site:
        yield site


@pytest.fixture
def alice(old):
    return old.person("alice")


def test_the_released_migrations_are_unchanged():
    lists = (ROOT / "tests/upgrade").glob("format_*/migrations.sha256")
    lines = [line for file in lists for line in file.read_text().splitlines()]
    released = {name: digest for digest, name in map(str.split, lines)}

    now = {name: hashlib.sha256((ROOT / name).read_bytes()).hexdigest() for name in released}

    assert now == released != {}


@pytest.mark.parametrize("wire", WIRES)
def test_a_conversation_reads_the_same_and_goes_on(old, alice, wire):
    before = old.facts["conversations"][wire]
    [file] = before["messages"][0]["attachments"]
    before["turns"][0]["cost"] = 0.25  # The tool's price, which 0.1.0 stored but did not show.

    assert within(alice.reads(before["id"]), before) == before
    assert alice.http.get(f"/api/attachments/{file['id']}/").content == b"Invoice 4471"
    assert alice.says("And then?", to=before["id"]).text == "Done."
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


def test_a_waiting_approval_runs_in_place_but_not_from_a_backup(old, alice):
    alice.approves(old.facts["approval"])

    [call] = alice.calls_in(old.facts["waiting"]["id"])
    assert call["state"] == ("done" if old.in_place else "withdrawn")
    assert old.backend.ran.count(("send_mail", MAIL)) == old.in_place


def test_shared_and_personal_credentials_are_still_sent(old, alice):
    old.model.will_call("find_invoices", client="Acme")
    old.model.will_call("today")

    alice.says("Look at both")

    shared, personal = (hit.headers for hit in old.backend.hits[-2:])
    assert (shared["Authorization"], shared["X-Team"]) == ("Bearer shared-secret", "blue")
    assert personal["Authorization"] == "Bearer personal-secret"


def test_admins_choices_and_users_notes_are_kept(old, alice):
    tools = {tool["name"]: tool for tool in alice.http.get("/api/tools/").json()["results"]}
    assert tools["find_invoices"]["description"] == "Find what a client was billed."
    assert not tools.keys() & {"revoked", "disabled"}

    old.model.will_call("recall_notes")
    old.model.will_call("gated")

    assert alice.says("Where did I park?").approvals
    assert "Parks on level 3" in old.model.requests[-1].results[-1]


def test_examples_and_budgets_are_kept(old):
    with psycopg.connect(old.home.database_url) as database:
        examples = database.execute("SELECT text FROM selection_example").fetchall()
    budgets = yaml.safe_load(old.must_run("export"))["budgets"]

    assert examples == [("Who still owes us money?",)]
    assert {"group": "desk", "cost": 50} in budgets and {"user": "bob", "tokens": 1} in budgets
    if old.in_place:
        assert "budget of 1 tokens is used up" in old.person("bob").says("One more").detail


def test_vectors_that_had_users_messages_mixed_in_are_made_again(old):
    def embedded():
        with psycopg.connect(old.home.database_url) as database:
            return database.execute("SELECT dimensions FROM selection_embedding").fetchall()

    assert set(eventually(embedded)) == {(384,)}


def test_profiles_of_existing_tools_wait_for_an_admin(old):
    with psycopg.connect(old.home.database_url) as database:
        states = database.execute("SELECT automatic FROM selection_profilewriting").fetchall()

    assert set(states) == {(False,)}


def test_the_selection_report_counts_old_turns(old):
    since = "datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)"
    script = "import datetime; from assistant.admin.selection.queries import offers; "

    turns = old.must_run("shell", "--command", f"{script}print(offers(since={since}).turns)")

    assert int(turns.split()[-1]) >= 2 * len(WIRES)


def test_a_password_still_signs_in(old):
    with old.signed_in("alice", PASSWORD) as browser:
        assert browser.get("/api/me/").is_success
