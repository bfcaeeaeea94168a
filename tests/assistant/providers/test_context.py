"""A conversation that outgrows the model's context goes on, and says what was left out."""

from uuid import uuid4

import pytest

from assistant.providers.context import fit, tokens_in
from assistant.providers.formats import anthropic
from assistant.providers.prompt import AssistantMessage, PastCall, PromptFile, UserMessage
from tests.assistant.providers.rounds import HELLO, MAIL, prompt

IMAGE = PromptFile("a.png", "image/png", "", b"dots")


@pytest.fixture(autouse=True)
def small_context(settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 8000


def called(result, written="{}"):
    return AssistantMessage("", calls=[PastCall(uuid4(), "clock", written, result, False)])


def exchange(number):
    return [UserMessage(f"Question {number}"), called("row " * 100), AssistantMessage("Done.")]


def fits(fitted):
    return tokens_in(fitted) <= fitted.model.prompt_tokens


def test_a_conversation_that_fits_is_left_alone():
    whole = prompt("anthropic", *exchange(1), HELLO)

    fitted, notice = fit(whole)

    assert (list(fitted.messages), notice) == (list(whole.messages), "")


def test_the_oldest_exchanges_go_whole_and_seldom():
    messages, firsts = [], []
    for number in range(100):
        messages += exchange(number)
        fitted, notice = fit(prompt("anthropic", *messages))
        firsts.append(fitted.messages[0])
        assert fits(fitted) and isinstance(fitted.messages[0], UserMessage)

    kept = len(fitted.messages)
    assert fitted.messages[1:] == messages[1 - kept :]
    assert f"oldest {300 - kept} messages" in notice and "left out" in firsts[-1].context
    assert len(set(firsts)) <= 12  # The cached prefix lasts for several turns.


def test_one_oversized_turn_loses_the_ends_of_its_longest_texts():
    long = [called("語" * 50_000), called("short", '{"text": "' + "x" * 50_000 + '"}')]

    fitted, notice = fit(prompt("anthropic", *exchange(1), HELLO, *long))

    question, first, second = fitted.messages
    assert fits(fitted) and "cut" in notice
    assert (question.text, second.calls[0].result) == ("Hello", "short")
    assert first.calls[0].result.startswith("語" * 1000) and "left out" in first.calls[0].result


def test_a_message_is_not_cut_to_make_way_for_what_can_never_fit():
    question = UserMessage("word " * 200)

    fitted, notice = fit(prompt("anthropic", question, system="rule " * 9000))

    assert (fitted.messages, notice) == ([question], "")


def test_a_request_never_carries_more_images_than_providers_accept(settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 1_000_000

    fitted, _ = fit(prompt("anthropic", *[UserMessage("Look", files=[IMAGE])] * 300))

    assert 50 < len(fitted.messages) <= 100


def test_the_user_is_told_what_the_model_does_not_see_of_a_file(settings):
    settings.TOOLCRIB_TEXT_ONLY_MODELS = ["anthropic:scripted"]
    report = PromptFile("r.docx", "application/zip", "Sales rose.", left_out="2 pictures")
    first = UserMessage("Look", files=[IMAGE, report])

    _, now = fit(prompt("anthropic", first))
    _, later = fit(prompt("anthropic", first, HELLO))

    assert "can't see a.png" in now and "r.docx, without 2 pictures" in now
    assert later == "This model can't see a.png."


def test_a_learned_room_never_exceeds_the_one_that_is_set():
    learned = AssistantMessage("Yes.", native={"model": "anthropic:scripted", "room": 90_000})

    assert fits(fit(prompt("anthropic", UserMessage("word " * 9000), learned, HELLO))[0])


def test_anthropic_is_asked_for_no_more_than_the_context_has_left():
    body, _ = anthropic.request(prompt("anthropic"), ())

    assert prompt("anthropic").model.prompt_tokens + body["max_tokens"] == 8000


def test_tools_that_came_with_a_dropped_message_stay():
    first, *rest = [message for number in range(100) for message in exchange(number)]

    fitted, _ = fit(prompt("anthropic", first._replace(added_tools=[MAIL]), *rest))

    assert len(fitted.messages) < len(rest) and fitted.added_tools == [MAIL] and fits(fitted)
