"""Rules and assistants narrow what a user may do, and a second approver sees only the call."""

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.utils import timezone

from assistant.models import Turn
from tests.support.chat import eventually
from tests.support.fixtures import person
from tests.support.model import Script
from tools.calls import manual, retention
from tools.models import Assistant, Call, Rule, Source, Tool, User

MAIL = {"to": "kim@example.org", "body": "Hello"}
ONLY_KIM = {"to": {"enum": ["kim@example.org"]}}


def rule(name="only", tools=("source:desk",), **fields):
    return Rule.objects.create(name=name, tools=list(tools), **{"everyone": True} | fields)


@pytest.fixture
def manager(site, alice):
    """Alice is a manager too, which lets her approve nothing of her own."""
    manager = person(site, "manager", "managers")
    alice.user.groups.add(managers := Group.objects.get(name="managers"))
    rule("four-eyes", ["send_mail"], approvers=managers)
    with manager.http:
        yield manager


def inbox(person):
    return person.http.get("/api/approvals/").raise_for_status().json()["results"]


def test_every_rule_that_applies_must_hold_and_the_model_is_told(alice, model, backend):
    rule("a", arguments={"client": {"enum": ["Acme", "Birch"]}})
    rule("b", arguments={"client": {"enum": ["Acme", "Cedar"]}})
    rule("others", arguments={"client": {"const": "Nobody"}}, everyone=False)
    for client in ("Birch", "Cedar", "Acme"):
        model.will_call("find_invoices", client=client)

    turn = alice.says("Invoices")

    assert turn.states == ["invalid", "invalid", "running", "done"]
    assert backend.ran == [("find_invoices", {"client": "Acme"})]
    assert "Birch" in str(model.requests[0].body) and "Nobody" not in str(model.requests[0].body)


def test_the_model_is_told_of_a_limit_as_it_is_now(alice, model):
    rule(arguments={"client": {"const": "Birch"}})
    alice.says("Invoices")
    Rule.objects.update(arguments={"client": {"const": "Cedar"}})
    alice.says("Invoices")
    Rule.objects.all().delete()
    alice.says("Invoices")

    told = [[name in str(r.body) for name in ("Birch", "Cedar")] for r in model.requests]
    assert told == [[True, False], [False, True], [False, False]]


def test_a_rule_holds_for_a_guess_and_after_a_rename(alice, model, backend):
    rule(arguments={"client": {"const": "Acme"}})
    source = Source.objects.get(name="desk")
    source.name = "office"
    source.save()
    Tool.objects.filter(name="find_invoices").update(warm=True)
    model.will(Script(calls=[("find_invoices", ['{"client": "Birch"', "}", " "])], pause=0.05))

    assert alice.says("Invoices").states == ["invalid"] and backend.hits == []


def test_a_rule_holds_after_an_edit_and_for_a_call_that_waited(alice, model, backend):
    model.will_call("send_mail", to="lee@example.org", body="Hi")
    (earlier,) = alice.says("Mail Lee").approvals
    rule(arguments=ONLY_KIM)
    model.will_call("send_mail", **MAIL)
    (approval,) = alice.says("Mail Kim").approvals

    assert alice.approves(approval, arguments=MAIL | {"to": "lee@example.org"}).status == 400
    assert alice.approves(earlier).states == ["withdrawn"] and backend.hits == []


@pytest.mark.parametrize("limits", [{"to": "kim"}, {"to": {"enums": ["kim"]}}, [], {}])
def test_a_rule_that_would_check_nothing_is_refused(db, limits):
    with pytest.raises(ValidationError):
        Rule(name="typo", arguments=limits).full_clean()


@pytest.mark.parametrize("erased_by", ["deletion", "retention"])
def test_a_site_that_keeps_no_writes_keeps_no_approved_arguments(
    alice, manager, model, settings, erased_by
):
    settings.TOOLCRIB_KEEP_WRITES = erased_by == "retention"
    model.will_call("send_mail", **MAIL)
    asked = alice.says("Mail Kim")
    alice.approves(*asked.approvals)
    manager.approves(*asked.approvals)
    eventually(lambda: not Turn.objects.filter(state="running").exists())
    alice.http.delete(f"/api/conversations/{asked.conversation}/").raise_for_status()
    if erased_by == "retention":
        retention.erase_older(timezone.now())
        assert Call.objects.get().arguments == MAIL
        settings.TOOLCRIB_KEEP_WRITES = False
        retention.erase_older(timezone.now())

    assert Call.objects.get().approver == "manager" and "kim@" not in str(Call.objects.values()[0])
    assert manager.http.get(f"/api/approvals/{asked.approvals[0]}/").status_code in (200, 404)


def test_a_second_person_approves_and_the_turn_goes_on(alice, manager, outsider, model, backend):
    model.will_call("send_mail", **MAIL)
    model.will_say("A private answer.")
    asked = alice.says("A private request")
    (approval,) = asked.approvals
    assert inbox(manager) == [] and manager.approves(approval).status == 404

    assert alice.approves(approval, arguments=MAIL | {"body": "Edited"}).approvals == [approval]
    assert alice.approves(approval).status == 409 and backend.hits == []
    assert inbox(outsider) == [] and outsider.approves(approval).status == 404
    (waiting,) = inbox(manager)
    assert manager.approves(approval, arguments=MAIL).status == 400
    seen = manager.approves(approval)

    assert seen.states[-1] == "done" and backend.ran == [("send_mail", MAIL | {"body": "Edited"})]
    assert waiting["requester"] == "alice" and "Edited" in waiting["arguments_text"]
    secrets = ("private", "receipt", asked.conversation)
    assert not any(secret in f"{waiting}{seen.events}" for secret in secrets)
    assert manager.resumes(seen.id).status == 404 and manager.approves(approval).status == 409
    eventually(lambda: "A private answer." in str(alice.reads(asked.conversation)))
    alice.http.delete(f"/api/conversations/{asked.conversation}/").raise_for_status()
    logged = Call.objects.get()
    assert (logged.approver, logged.arguments["body"], logged.result) == ("manager", "Edited", "")


@pytest.mark.parametrize(("who", "status"), [("alice", 404), ("manager", 401)])
def test_nothing_is_approved_while_either_persons_access_has_lapsed(
    alice, manager, model, backend, who, status
):
    model.will_call("send_mail", **MAIL)
    (approval,) = alice.says("Mail").approvals
    alice.approves(approval)
    User.objects.filter(username=who).update(access_until=timezone.now())

    assert manager.approves(approval).status == status and backend.hits == []


@pytest.mark.parametrize("who", ["alice", "manager"])
def test_either_may_say_no_to_a_confirmed_call(alice, manager, model, backend, who):
    model.will_call("send_mail", **MAIL)
    (approval,) = alice.says("Mail").approvals
    alice.approves(approval)

    assert {"alice": alice, "manager": manager}[who].declines(approval).states == ["declined"]
    assert inbox(manager) == inbox(alice) == backend.hits == []


def test_a_call_without_a_conversation_waits_in_the_inbox(alice, manager, model, backend):
    tool = Tool.objects.get(name="send_mail")
    call = manual.try_tool(tool=tool, user=alice.user, arguments='{"to": "a@b.c", "body": "Hi"}')
    manual.decide(call=call, approve=True)
    assert backend.hits == [] and [one["channel"] for one in inbox(manager)] == ["admin"]

    assert manager.approves(call.pk).states[-1] == "done"
    assert len(backend.hits) == 1 and model.requests == []


def test_many_calls_are_decided_together_or_not_at_all(alice, model, backend):
    model.will(Script(calls=[("send_mail", ['{"to": "a@b.c", "body": "Hi"}'])] * 3))
    first, *rest = alice.says("Mail three").approvals
    alice.declines(first)

    def approve(ids):
        return alice.hears("POST", "/api/approvals/", json={"ids": ids, "approve": True})

    assert approve([*rest, first]).status == 409 and backend.hits == []
    assert approve(rest).text == "Done." and len(backend.hits) == 2


@pytest.fixture
def helpdesk(alice):
    fields = {"prompt": "Be the desk.", "model": "anthropic:scripted"}
    assistant = Assistant.objects.create(name="helpdesk", tools=["send_mail"], **fields)
    assistant.groups.add(Group.objects.get(name="desk"))
    return assistant


def test_an_assistant_has_its_prompt_model_and_tools(alice, outsider, helpdesk, model, backend):
    model.will_call("find_invoices", client="Acme")

    turn = alice.says("Invoices", assistant="helpdesk")

    assert turn.states == ["invalid"] and "find_invoices" not in str(model.requests[0].body)
    assert "Be the desk." in str(model.requests[0].body) and backend.hits == []
    assert alice.reads(turn.conversation)["model"] == "anthropic:scripted"
    assert outsider.says("Hello", assistant="helpdesk").status == 400


@pytest.mark.parametrize("how", ["disable", "delete", "revoke"])
def test_losing_an_assistant_widens_nothing(alice, helpdesk, model, backend, how):
    model.will_call("send_mail", **MAIL)
    asked = alice.says("Mail", assistant="helpdesk")
    {
        "disable": lambda: Assistant.objects.update(enabled=False),
        "delete": helpdesk.delete,
        "revoke": helpdesk.groups.clear,
    }[how]()

    assert alice.approves(asked.approvals[0]).states == ["withdrawn"] and len(model.requests) == 1
    assert alice.says("More", to=asked.conversation).status == 409 and backend.hits == []


def test_the_list_of_tools_names_the_approvers_of_a_read(alice):
    rule(tools=["find_invoices"], approvers=Group.objects.create(name="managers"))

    tools = alice.http.get("/api/tools/").json()["results"]

    assert {tool["name"]: (tool["read_only"], tool["approvers"]) for tool in tools} == {
        "find_invoices": (True, ["managers"]),
        "send_mail": (False, []),
    }
