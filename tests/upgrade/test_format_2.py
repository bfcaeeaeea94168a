"""What release 0.2.0 stored opens whole, in place and from its backup, and work goes on."""

import pytest
import yaml

from tests.support.agent import Agent, agent_of
from tests.upgrade.make_fixture import ADMINS_MAIL, CLIENTS_MAIL, MAIL, PASSWORD, ROWS
from tests.upgrade.old_site import WAYS, upgraded, within

# Format 2's fixture holds all that format 1's does, so these run on it too.
from tests.upgrade.test_format_1 import (  # noqa: F401
    test_a_conversation_reads_the_same_and_goes_on,
    test_a_password_still_signs_in,
    test_a_waiting_approval_runs_in_place_but_not_from_a_backup,
    test_admins_choices_and_users_notes_are_kept,
    test_examples_and_budgets_are_kept,
    test_shared_and_personal_credentials_are_still_sent,
)

PAGE = "https://example.org/"


@pytest.fixture(scope="module", params=WAYS)
def old(request, tmp_path_factory):
    with upgraded(2, tmp_path_factory.mktemp("upgraded"), way=request.param) as site:
        yield site


@pytest.fixture
def alice(old):
    old.backend.reset()
    return old.person("alice")


@pytest.fixture
def editor(old):
    return Agent(old.http.base_url, old.facts["client"]["token"])


def test_the_configuration_exports_the_same(old):
    before = yaml.safe_load(old.facts["configuration"])

    assert within(yaml.safe_load(old.must_run("export")), before) == before


def test_branches_results_and_files_read_the_same_and_go_on(old, alice):
    before, branches = old.facts["branched"], old.facts["branches"]
    chat = before["id"]
    assert within(alice.reads(chat), before) == before
    now = alice.http.get(f"/api/conversations/{chat}/branches/").json()
    assert within(now, branches) == branches
    read, code = alice.calls_in(chat)
    assert alice.http.get(f"/api/attachments/{read['whole_result']['id']}/").json() == ROWS
    download = f"/api/attachments/{code['files'][0]['id']}/"
    assert alice.http.get(download).text == "2500"
    assert old.person("bob").http.get(download).status_code == 404

    old.model.will_call("run_code", code="save('new.txt', f\"{file_1} {result_1[-1]['note']}\")")
    alice.says("And the last?", to=chat)

    [file] = alice.calls_in(chat)[-1]["files"]
    assert file["handle"] == "file_2"
    assert alice.http.get(f"/api/attachments/{file['id']}/").text == "2500 crate 2499"


def test_an_assistant_keeps_its_prompt_and_its_model_keeps_its_key(old, alice):
    alice.says("Where are you?", assistant="helpdesk")

    sent = old.model.requests[-1]
    assert (sent.body["model"], sent.body["temperature"]) == ("house-large", 0.2)
    assert sent.headers["Authorization"] == "Bearer house-secret"
    assert "Birch Lane" in str(sent.body)


def test_a_rule_still_limits_arguments(old, alice):
    old.model.will_call("find_invoices", client="Globex")
    old.model.will_call("find_invoices", client="Acme")

    old.person("ivy").says("Look at both")

    assert old.backend.ran == [("find_invoices", {"client": "Acme"})]


def test_a_confirmed_call_still_waits_for_its_second_approver(old, alice):
    old.person("max").approves(old.facts["second_approval"])

    assert old.backend.ran == [("send_mail", MAIL)] * old.in_place


def test_a_group_keeps_its_budget_and_what_it_has_spent(old):
    tom = old.person("tom")
    if not old.in_place:  # The backup's spending may be an earlier month's.
        tom.says("This uses up our budget")

    assert "budget of 1 tokens is used up" in tom.says("One more").detail


def test_a_clients_result_is_still_its_own(old, alice, editor):
    code = "result_1[-1]['note']"

    assert "crate 2499" in editor.uses("run_code", code=code).text
    assert agent_of(old.http.base_url, alice).uses("run_code", code=code).failed


def test_a_clients_waiting_call_runs_in_place_but_not_from_a_backup(old, alice, editor):
    waiting = old.facts["client"]["waiting"]
    if old.in_place:
        assert editor.calls("send_mail", **CLIENTS_MAIL).pending["id"] == waiting

    alice.approves(waiting)

    assert ("receipt-1" if old.in_place else "restored") in editor.collects(waiting).text
    assert old.backend.ran == [("send_mail", CLIENTS_MAIL)] * old.in_place


def test_the_gate_remembers_who_has_read_another_source(old, alice, editor):
    old.model.will_call("fetch", url=PAGE)
    assert not alice.says("Fetch it").approvals

    ivy = old.person("ivy")
    old.model.will_call("fetch", url=PAGE)
    assert ivy.says("Fetch it", to=old.facts["has_read"]).approvals
    if old.in_place:
        assert editor.calls("fetch", url=PAGE).pending["state"] == "waiting"


def test_an_admins_tries_are_shown_and_the_waiting_one_runs_in_place(old, alice):
    with old.signed_in("root", PASSWORD) as browser:
        assert "crate 0" in browser.get(old.facts["tried"]["find_invoices"]).text
        browser.submit(old.facts["tried"]["send_mail"], approve="")

    assert old.backend.ran == [("send_mail", ADMINS_MAIL)] * old.in_place
