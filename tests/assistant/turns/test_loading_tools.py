"""The directory and `find_tools` in a conversation, and what the selection card says of them."""

import pytest

from assistant.admin.selection.queries import reports
from assistant.models import Turn
from tests.support.desk import fillers
from tools.models import Call

OFF_TOPIC = "Read pressure gauge 3 of the boiler"


@pytest.fixture(autouse=True)
def many_tools(alice, grant):
    grant(fillers(30))


def test_every_name_is_sent_and_the_card_counts_the_directory(alice, model):
    (card,) = alice.says(OFF_TOPIC).custom("selection")

    (request,) = model.requests
    assert "find_invoices" not in request.tool_names
    assert "desk: find_invoices send_mail" in request.prompt
    assert 0 < card["tokens_directory"] < card["tokens_sent"]


def test_a_tool_that_was_loaded_and_used_stays_for_a_follow_up(alice, model):
    model.will_call("find_tools", names=["find_invoices", "read_salary"])
    model.will_call("find_invoices", client="Acme")

    turn = alice.says(OFF_TOPIC)
    alice.says("And pressure gauge 4?", to=turn.conversation)

    card = turn.custom("usage")[0]["selection"]
    assert (card["sent"], card["loaded"], card["loading_rounds"]) == (11, ["find_invoices"], 1)
    assert (card["calls"], card["missed"]) == (1, ["find_invoices"])
    assert "No such tool: read_salary" in model.requests[1].results[0]
    assert "find_invoices" in model.requests[-1].tool_names


def test_a_wrong_call_from_the_name_alone_brings_the_schema(alice, model, backend):
    model.will_call("find_invoices", customer="Acme")

    turn = alice.says(OFF_TOPIC)

    assert turn.states == ["invalid"] and backend.ran == []
    assert "find_invoices" in model.requests[1].tool_names
    assert Turn.objects.get().selection["loading_rounds"] == 1


def test_the_turn_after_an_approval_has_a_card_and_its_calls_have_ranks(alice, model):
    model.will_call("send_mail", to="bob@example.org", body="Late")
    model.will_call("find_invoices", client="Acme")
    (approval,) = alice.says(OFF_TOPIC).approvals

    (card,) = alice.approves(approval).custom("selection")

    assert card["continued"] and model.requests[0].tools == model.requests[1].tools
    assert Call.objects.get(name="find_invoices").rank > 10


def test_loading_stays_within_a_small_context(alice, model, settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 1500
    model.will_call("find_tools", names=[tool["name"] for tool in fillers(30)])

    alice.says(OFF_TOPIC)

    assert len(model.requests[1].prompt) < 4 * 1500
    assert "no room in your context" in model.requests[1].results[0]


def test_wrong_tools_offers_the_message_behind_a_turn_until_it_is_taken_back(alice, model):
    model.will_call("send_mail", to="bob@example.org", body="Late")
    (approval,) = alice.says(OFF_TOPIC).approvals
    turn = alice.approves(approval)
    alice.says("Something private", to=turn.conversation)
    url = f"/api/turns/{turn.id}/wrong-tools/"

    assert [alice.http.put(url).json() for _ in range(2)] == 2 * [{"reported": True}]
    assert [report.request for report in reports()] == [OFF_TOPIC]

    alice.http.delete(url)
    assert alice.http.get(url).json() == {"reported": False} and not reports()

    alice.http.put(url)
    assert alice.http.delete(f"/api/conversations/{turn.conversation}/").is_success
    assert not reports()
