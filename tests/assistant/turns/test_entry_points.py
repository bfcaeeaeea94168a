"""Every way to the model goes through the permission helper."""

import re
from threading import current_thread

import pytest
from django.db.backends.utils import CursorWrapper
from django.urls import URLResolver, get_resolver

from assistant.models import SystemPrompt, Turn
from tests.support.desk import fillers
from tests.support.model import Script
from tools.fairness import current_user
from tools.models import Call, Tool
from tools.permissions import Permitted, Rights

NOTE = [("note.txt", b"Invoice 12 is overdue.")]
MAIL = {"to": "kim@example.org", "body": "Hello"}


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route


def test_no_url_reaches_the_model_with_tools_that_the_helper_did_not_give(
    alice, model, backend, monkeypatch
):
    """Alice has grants, but here the helper says that she has none."""
    model.will_call("send_mail", **MAIL)
    waiting, idle = alice.says("Mail Kim"), alice.says("Hello").conversation
    monkeypatch.setattr(Rights, "tools", lambda *_: Permitted())
    message = [{"role": "user", "content": "Find the invoices"}]
    body = {"text": "Find the invoices", "approve": False, "threadId": "t", "messages": message}
    reached = set()

    for route in [route for route in routes() if not route.startswith("admin/")]:
        for id in (idle, waiting.approvals[0]) if "<" in route else ("",):
            for sent in (
                {"json": body},
                {"data": {"text": "Invoices"}, "files": {"files": NOTE[0]}},
            ):
                model.reset()
                alice.http.post("/" + re.sub("<[^>]+>", id, route), **sent)
                assert [request.tool_names for request in model.requests] in ([], [[]]), route
                if model.requests:
                    reached.add(route)

    assert reached >= {
        "api/conversations/",
        "api/conversations/attachments/",
        "api/conversations/<uuid:id>/messages/",
        "api/conversations/<uuid:id>/messages/attachments/",
        "api/conversations/<uuid:id>/retry/",
        "api/approvals/<uuid:id>/",
        "api/ag-ui/",
    }


@pytest.mark.parametrize("files", [None, NOTE], ids=["text", "files"])
@pytest.mark.parametrize("follow_up", [False, True], ids=["start", "send"])
def test_tools_run_unless_the_user_turned_them_off(alice, model, backend, files, follow_up):
    to = alice.says("Hello").conversation if follow_up else None
    for preference, runs in [(None, 1), (False, 0), (True, 1)]:
        alice.prefers(tools_enabled=preference)
        model.reset()
        backend.reset()
        model.will_call("find_invoices", client="Acme")

        turn = alice.says("Acme's invoices", to=to, files=files)

        assert len(backend.ran) == bool(model.requests[0].tool_names) == runs
        assert turn.custom("selection")[0]["tools_on"] is bool(runs)


def test_a_grant_revoked_while_the_model_writes_holds_for_that_call(alice, model, backend):
    model.will(Script(calls=[("find_invoices", ['{"client":', '"Acme"', "}"])], pause=0.15))

    with alice.starts("Acme's invoices") as turn:
        turn.listen(until=lambda heard: heard.of("TOOL_CALL_START"))
        Tool.objects.get(name="find_invoices").groups.clear()
        turn.listen()

    assert backend.ran == [] and turn.states == ["invalid"]
    assert "find_invoices" not in model.requests[1].tool_names


def test_ten_tools_are_sent_and_the_ranks_are_kept(alice, model, grant):
    grant(fillers(30))
    model.will_call("find_invoices", client="Acme")

    turn = alice.says("Find Acme's invoices")

    (card,) = turn.custom("selection")
    assert len(model.requests[0].tool_names) == 13 and "find_tools" in model.requests[0].tool_names
    assert (card["sent"], card["permitted"], card["ranks"][0]["name"]) == (10, 32, "find_invoices")
    assert Turn.objects.get().selection == card | {"calls": 1} and Call.objects.get().rank == 1


def test_a_tool_that_was_left_out_can_be_found(alice, model, backend, grant):
    grant(fillers(30))
    model.will_call("find_tools", query="invoices of a client")
    model.will_call("find_invoices", client="Acme")

    alice.says("Read pressure gauge 3 of the boiler")

    before, after = (request.tool_names for request in model.requests[:2])
    assert "find_invoices" not in before and "find_invoices" in after
    assert backend.ran == [("find_invoices", {"client": "Acme"})]


def test_a_turn_makes_as_many_queries_with_500_tools_as_with_five(alice, model, grant, monkeypatch):
    statements, execute = [], CursorWrapper._execute

    def counted(cursor, sql, *rest):
        # The worker's own chores, such as leases and the queue, are done for no user.
        chore = current_user.get() is None and not current_thread().name.startswith("request")
        statements.extend([] if chore else [sql])
        return execute(cursor, sql, *rest)

    def queries():
        for _ in range(2):  # The first turn after an edit loads the registry.
            model.will_call("find_invoices", client="Acme")
            statements.clear()
            alice.says("Find Acme's invoices")
        return len(statements)

    monkeypatch.setattr(CursorWrapper, "_execute", counted)
    grant(fillers(3))
    few = queries()
    grant(fillers(498))

    assert queries() == few > 0


def test_an_edited_prompt_holds_from_the_next_turn(alice, model):
    alice.says("Hello")
    SystemPrompt.objects.create(text="Be brief.")
    alice.says("Hello")
    SystemPrompt.objects.update(text="Be kind.")
    alice.says("Hello")

    prompts = [request.texts("system")[0].split("\n")[0] for request in model.requests]
    assert prompts[1:] == ["Be brief.", "Be kind."] and prompts[0] not in prompts[1:]


def test_the_model_gets_the_admins_prompt_and_the_users_date(alice, model):
    SystemPrompt.objects.create(text="Answer in rhyme.")
    alice.prefers(time_zone="Asia/Tokyo")

    alice.says("Hello")

    system, user = model.requests[0].body["messages"]
    assert system["content"].startswith("Answer in rhyme.\n")
    assert re.search(r"\d{4}-\d\d-\d\d.*Asia/Tokyo", str(user))
