"""An assistant narrows its user's tools on every path, whatever is changed later."""

import pytest

from assistant.models import Conversation
from tests.support.desk import fillers
from tests.support.model import Script
from tools.models import Assistant, Source, Tool

MAIL = {"to": "kim@example.org", "body": "Hello"}


@pytest.fixture
def helpdesk(alice):
    return Assistant.objects.create(name="helpdesk", tools=["send_mail"], everyone=True)


def test_no_way_of_finding_or_calling_reaches_another_tool(alice, helpdesk, grant, model, backend):
    grant(fillers(30))
    Assistant.objects.update(tools=["send_mail", "source:more"])
    Tool.objects.filter(name="find_invoices").update(warm=True)
    model.will_call("find_tools", query="invoices of a client")
    model.will_call("find_tools", group="desk")
    model.will_call("find_tools", names=["Find the invoices of a client"])

    alice.says("Find Acme's invoices", assistant="helpdesk")
    assert "gauge_29" in str(model.requests[0].body)
    assert not any("find_invoices" in str(request.body) for request in model.requests)

    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"', "}", " "])], pause=0.05))
    model.will_call("run_code", code="call('find_invoices', {'client': 'Acme'})")
    turn = alice.says("Find Acme's invoices", assistant="helpdesk")
    assert turn.states == ["invalid", "running", "failed"] and backend.hits == []


def test_every_way_of_going_on_keeps_the_assistant(alice, helpdesk, model):
    def run(thread, **props):
        body = {"threadId": thread, "messages": [{"id": "1", "role": "user", "content": "Hi"}]}
        return alice.hears("POST", "/api/ag-ui/", json=body | {"forwardedProps": props})

    Assistant.objects.create(name="wider", all_tools=True, everyone=True)
    model.will_call("send_mail", **MAIL)
    alice.approves(run("thread", assistant="helpdesk").approvals[0])
    id = alice.http.get("/api/conversations/").json()["results"][0]["id"]
    edit = {"edits": alice.reads(id)["messages"][0]["id"], "text": "Hi", "assistant": "wider"}

    run("thread")
    run(id, assistant="")
    alice.retries(id)
    alice.hears("POST", f"/api/conversations/{id}/edit/", json=edit)
    alice.says("Read", to=id, files=[("note.txt", b"Invoice 12")])

    assert run("thread", assistant="wider").status == 400
    assert [request.tool_names for request in model.requests] == [["run_code", "send_mail"]] * 7
    helpdesk.delete()
    assert run("thread").status == run("thread", assistant="wider").status == 409


def test_a_conversation_whose_model_is_gone_goes_on_with_its_assistants(alice, helpdesk, model):
    Assistant.objects.update(model="anthropic:scripted")
    id = alice.says("Hello", assistant="helpdesk").conversation
    Conversation.objects.update(model="deleted")

    alice.says("More", to=id)

    assert alice.reads(id)["model"] == "anthropic:scripted"


@pytest.mark.parametrize("loss", ["unlisted", "tool", "source"])
def test_an_assistant_that_loses_its_last_tool_has_none(
    alice, helpdesk, grant, model, backend, loss
):
    grant(fillers(1))
    model.will_call("send_mail", **MAIL)
    asked = alice.says("Mail", assistant="helpdesk")
    {
        "unlisted": lambda: Assistant.objects.update(tools=[]),
        "tool": Tool.objects.filter(name="send_mail").delete,
        "source": Source.objects.filter(name="desk").delete,
    }[loss]()

    assert alice.approves(asked.approvals[0]).states == ["withdrawn"]
    alice.says("Read gauge 0", to=asked.conversation)
    assert backend.hits == [] and model.requests[-1].tool_names == []
