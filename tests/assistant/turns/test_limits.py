"""Input past a limit gets a clear refusal, before anything is stored or sent."""

import pytest
from django.contrib.auth.models import Group

from assistant.models import Message
from tests.support.model import Script
from tools.models import Budget, Tool


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"text": "  "}', 400, "empty"),
        (b'{"text": "a\\u0000b"}', 400, "NUL"),
        (b'{"text": "\\ud83d"}', 400, "not valid JSON"),
        (b'{"text": "Hi", "model": "gpt-0"}', 400, "Choose one of"),
        (b'{"text": "%b"}' % (b"x" * 200_001), 400, "200,000 characters"),
        (b'{"text": "%b"}' % (b"x" * 17 * 2**20), 413, "too large"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b"[]", 400, "dictionary"),
    ],
    ids=range(8),
)
def test_an_unusable_message_is_refused(alice, model, body, status, cause):
    headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}

    turn = alice.hears("POST", "/api/conversations/", content=body, headers=headers)

    assert turn.status == status and cause in turn.detail
    assert model.requests == [] and not Message.objects.exists()


def test_a_request_over_the_cap_is_refused_with_or_without_a_length(alice, settings):
    settings.TOOLCRIB_MAX_REQUEST_MB = 1
    body = b"x" * 2 * 2**20

    for content in (body, iter([body])):
        turn = alice.hears("POST", "/api/conversations/attachments/", content=content)
        assert turn.status == 413 and "1 MB" in turn.detail


def test_a_chunked_body_is_read_like_any_other(alice):
    options = {
        "content": iter([b'{"text":', b'"Hi"}']),
        "headers": {"Content-Type": "application/json"},
    }

    assert alice.hears("POST", "/api/conversations/", **options).text == "Done."


def test_turns_a_minute_are_counted_for_each_user(alice, outsider, settings):
    settings.TOOLCRIB_TURNS_PER_MINUTE = 2

    assert [alice.says("Hi").status for _ in range(3)] == [200, 200, 429]
    assert outsider.says("Hi").status == 200


def test_turns_at_once(alice, model, settings):
    settings.TOOLCRIB_TURNS_AT_ONCE = 1
    model.will(Script(text="Well", ending="stall"))

    with alice.starts("One") as first:
        first.listen(until=lambda heard: heard.text)
        assert "1 turns at once" in alice.says("Two").detail
        alice.cancels(first.id)
        first.listen()

    assert alice.says("Two").status == 200


def test_a_token_budget_is_not_reset_by_deleting_the_conversation(alice, settings):
    settings.TOOLCRIB_MONTHLY_TOKENS = 1
    alice.http.delete(f"/api/conversations/{alice.says('Hi').conversation}/").raise_for_status()

    assert "monthly budget of 1 tokens" in alice.says("Hi").detail

    Budget.objects.create(user=alice.user, tokens=10**6)
    assert alice.says("Hi").status == 200


def test_a_groups_cost_budget_is_shared_and_counts_tools(alice, outsider, model):
    team = Group.objects.create(name="team")
    team.user_set.add(alice.user, outsider.user)
    Budget.objects.create(group=team, cost=1)
    Tool.objects.update(price_per_call=1)
    model.will_call("find_invoices", client="Acme")
    alice.says("Invoices")

    refused = outsider.says("Hi")

    assert refused.status == 429 and "team's monthly budget of $1.00" in refused.detail
