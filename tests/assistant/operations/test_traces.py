"""Turns as traces, as an OTLP receiver and the tools see them."""

import json
import runpy
import subprocess
import sys
from contextlib import contextmanager

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured
from multidict import CIMultiDict

from assistant.accounts.tokens import create_token
from assistant.operations import traces
from assistant.site.settings import traces as trace_settings
from tests.support.chat import eventually
from tests.support.collector import Collector
from tests.support.model import Script
from tests.tools.sources.mcp.helpers import PLAIN
from tools import tracing
from tools.models import Source, Tool

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
INCOMING = {"traceparent": f"00-{TRACE}-{CALLER}-01", "baggage": "client=zebra"}


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


def exporter():
    return runpy.run_path(trace_settings.__file__)["TRACES_EXPORTER"]


@pytest.fixture
def traced(collector, settings):
    """A block in which the site traces. Once it ends, the collector has every span."""
    from assistant.turns.runner import runner

    @contextmanager
    def block():
        settings.TRACES_EXPORTER = exporter()
        with traces.exporting():
            yield
            eventually(lambda: not runner.turns)

    return block


def test_a_turn_is_one_trace_that_goes_on_from_its_caller_to_its_tool(
    alice, model, backend, collector, traced
):
    alice.http.headers.update(INCOMING)
    model.will_call("find_invoices", client="Acme")
    with traced():
        heard = alice.says("Invoices")

    turn, *steps = collector.spans
    _, asked, call, answered = steps
    assert (turn.name, turn.parent, turn.service) == ("invoke_agent Toolcrib", CALLER, "toolcrib")
    assert turn.attributes["toolcrib.turn.id"] == heard.id
    names = ["select_tools", "chat scripted", "execute_tool find_invoices", "chat scripted"]
    assert [step.name for step in steps] == names
    assert {(step.trace, step.parent, step.failed) for step in steps} == {(TRACE, turn.id, False)}
    assert asked.attributes["gen_ai.provider.name"] == "openai"
    assert asked.attributes["gen_ai.response.finish_reasons"] == ["tool_call"]
    tokens = sum(step.attributes["gen_ai.usage.input_tokens"] for step in (asked, answered))
    assert tokens == heard.custom("usage")[0]["input_tokens"]
    assert call.attributes["toolcrib.source"] == "desk"
    [hit] = backend.hits
    assert hit.headers["traceparent"].startswith(call.as_parent) and "baggage" not in hit.headers


def test_no_span_holds_what_a_user_a_model_or_a_service_wrote(
    alice, model, backend, collector, traced
):
    alice.http.headers.update(INCOMING | {"traceparent": "zebra"})
    backend.status, backend.body = 500, "No zebra here"
    model.will_call("zebra_lookup", zebra=1)
    model.will_call("run_code", code="call('zebra', {})")
    model.will(Script(text="A zebra", calls=[("find_invoices", ['{"client": "zebra"}'])]))
    model.will(Script(status=400, error="Can't read zebra"))
    with traced():
        assert alice.says("My zebra", files=[("zebra.txt", b"zebra")]).ending == "error"

    assert b"zebra" not in collector.everything
    assert [name for name, _ in collector.spans[0].events] == ["toolcrib.call.invalid"]
    assert [(s.name, s.attributes["error.type"]) for s in collector.spans if s.failed] == [
        ("invoke_agent Toolcrib", "turn_failed"),
        ("execute_tool run_code", "tool_error"),
        ("execute_tool find_invoices", "tool_error"),
        ("chat scripted", "ProviderError"),
    ]


def test_a_call_from_code_is_a_child_of_the_code(alice, model, collector, traced):
    model.will_call("run_code", code="call('find_invoices', {'client': 'Acme'})")
    with traced():
        alice.says("Invoices")

    code, call = collector.named("execute_tool")
    assert (call.parent, call.attributes["toolcrib.channel"]) == (code.id, "code")


def test_a_write_has_its_span_in_the_turn_that_approves_it(alice, model, collector, traced):
    model.will_call("send_mail", to="kim@example.org", body="Hello")
    with traced():
        (approval,) = alice.says("Mail Kim").approvals
        alice.approves(approval)

    (asking, approving), [call] = collector.named("invoke_agent"), collector.named("execute_tool")
    assert call.trace == approving.trace != asking.trace
    assert call.attributes["gen_ai.tool.call.id"] == approval
    named = {"gen_ai.tool.call.id": approval, "gen_ai.tool.name": "send_mail"}
    assert (asking.events, approving.events) == ([("toolcrib.call.waiting", named)], [])


def test_a_warmed_read_that_fails_says_so(alice, model, backend, collector, traced):
    Tool.objects.filter(name="find_invoices").update(warm=True)
    backend.status = 404
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme",', ' "limit": 5}'])], pause=0.2))
    with traced():
        alice.says("Invoices")

    guess = collector.named("warm_tool find_invoices")[0]
    assert guess.failed and backend.hits[0].headers["traceparent"].startswith(guess.as_parent)


def test_stopping_a_turn_is_no_error(alice, model, collector, traced):
    model.will(Script(text="Well", ending="stall"))
    with traced(), alice.starts("Hello") as heard:
        alice.cancels(heard.listen(until=lambda heard: heard.text).id)
        assert heard.listen().ending == "cancelled"

    assert collector.named("chat")[0].attributes["toolcrib.cancelled"]
    assert not any(span.failed for span in collector.spans)


def test_an_mcp_server_gets_the_context_but_not_the_variables(alice, model, collector, traced):
    config = {"command": sys.executable, "args": [PLAIN]}
    source = Source.objects.create(name="plain", kind="mcp", config=config)
    names = {"name": "whoami", "name_at_source": "whoami", "description": "Who am I?"}
    tool = Tool.objects.create(
        source=source, **names, input_schema={"type": "object"}, read_only=True, enabled=True
    )
    tool.groups.add(Group.objects.get(name="desk"))
    alice.http.headers.update(INCOMING)
    model.will_call("whoami")
    with traced():
        seen = json.loads(alice.calls_in(alice.says("Who?").conversation)[0]["result"])

    [call] = collector.named("execute_tool")
    assert seen["meta"]["traceparent"].startswith(call.as_parent) and "baggage" not in seen["meta"]
    assert call.attributes["mcp.method.name"] == "tools/call"
    assert not [name for name in seen["environment"] if name.startswith("OTEL_")]
    assert len(collector.spans) == 5  # None is the MCP SDK's.


def test_a_tools_own_trace_header_stands(traced):
    headers = CIMultiDict({"TraceParent": "its own"})
    with traced(), tracing.span("call"):
        tracing.add_headers(headers)

    assert dict(headers) == {"TraceParent": "its own"}


def test_a_hung_collector_holds_up_neither_turns_nor_shutdown(
    alice, collector, traced, monkeypatch, caplog
):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    monkeypatch.setattr(traces, "FLUSH_SECONDS", 0.05)
    collector.answering.clear()
    with traced():
        assert [alice.says(text).ending for text in ("Hello", "Again")] == ["success"] * 2

    assert collector.hits == [] and "last spans were not sent" in caplog.text
    collector.answering.set()
    eventually(lambda: len(collector.named("invoke_agent")) == 2)


@pytest.mark.parametrize("off", [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")])
def test_turned_off_it_sends_nothing_anywhere(
    alice, model, backend, collector, traced, monkeypatch, off
):
    monkeypatch.setenv(*off)
    alice.http.headers.update(INCOMING)
    model.will_call("find_invoices", client="Acme")
    with traced():
        alice.says("Invoices")

    assert collector.hits == [] and "traceparent" not in backend.hits[0].headers


def test_unset_no_process_loads_the_sdk():
    script = """
import sys, django
django.setup()
import kombu.transport.redis, assistant.site.server, assistant.site.urls, assistant.turns.runner
with assistant.operations.traces.exporting():
    print([name for name in sys.modules if name.startswith("opentelemetry.sdk.")])
import opentelemetry.sdk.metrics  # As a Python tool may.
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "me:hunter2@collector"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_TRACES_EXPORTER", "jaeger"),
        ("OTEL_TRACES_SAMPLER", "half"),
        ("OTEL_PROPAGATORS", "tracecontext,unheard"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "10"),
        ("OTEL_SDK_DISABLED", "ture"),
    ],
)
def test_a_bad_setting_is_refused_by_name(collector, monkeypatch, name, text):
    monkeypatch.setenv(name, text)

    with pytest.raises(ImproperlyConfigured, match=name) as refusal:
        exporter()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("place", ["_meta", "headers"])
def test_an_mcp_clients_call_joins_its_trace(alice, backend, collector, traced, place):
    _, secret = create_token(user=alice.user, name="editor", scope="tools")
    headers = {"Authorization": f"Bearer {secret}", "Accept": "application/json"}
    headers |= INCOMING if place == "headers" else {}

    def call(name):
        params = {"name": name, "arguments": {"client": "zebra"}}
        params |= {"_meta": INCOMING} if place == "_meta" else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        alice.http.post("/mcp?list=all", json=message, headers=headers).raise_for_status()

    with traced():
        call("zebra")
        call("find_invoices")

    [span], [hit] = collector.spans, backend.hits
    assert (span.trace, span.parent, span.attributes["toolcrib.channel"]) == (TRACE, CALLER, "mcp")
    assert hit.headers["traceparent"].startswith(span.as_parent) and "baggage" not in hit.headers
    assert b"zebra" not in collector.everything
