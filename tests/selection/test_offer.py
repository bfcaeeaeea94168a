import asyncio
import threading

import pytest

from selection.embedding import Embedder
from selection.finding import find_tools
from selection.offer import Utterance, read_ahead
from selection.refresh import embed_pending
from selection.selector import selector
from tests.selection.shelf import CATALOGUE
from tools.models import Tool
from tools.permissions import permitted_tools
from tools.schemas.for_providers import make_portable

TIME = "What's the time in Tokyo?"


def test_ten_tools_are_sent_and_every_permitted_tool_has_a_rank(shelf):
    offer = shelf.offer(TIME)

    assert (len(offer.tools), offer.fallback) == (10, "")
    assert offer.ranks(CATALOGUE)[0][:2] == ("city_clock", 1)
    assert sorted(map(offer.rank_of, CATALOGUE)) == list(range(1, len(CATALOGUE) + 1))


def test_each_request_in_a_message_gets_its_tool(shelf):
    message = "Is it going to be sunny in Oslo? Play some jazz, and then reboot db-2."

    assert {"weather_forecast", "play_song", "restart_server"} <= set(shelf.sent(message)[:5])


def test_a_follow_up_keeps_what_it_refers_to(shelf):
    asked = ["Claim my taxi receipt", Utterance("assistant", "How much was it?")]
    called = ["Acme", Utterance("assistant", "", ("search_orders",))]

    assert "file_expense" in shelf.sent(*asked, "Twelve")[:3]
    assert "search_orders" in shelf.sent(*called, "Same for Globex")


def test_a_tool_that_takes_an_id_brings_the_lookup_that_gives_one(shelf):
    def takes(name):
        return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}

    shelf.add({"waive_fine": "Cancel an overdue fine."}, input_schema=takes("patron_id"))
    shelf.add({"search_patrons": "Search patrons by name."}, input_schema=takes("query"))
    embed_pending()

    assert shelf.offer("Cancel Ada's overdue fine").rank_of("search_patrons") == 2
    unaided = shelf.offer("Cancel the overdue fine of id 884213").ranking
    assert unaided.get("search_patrons").score < unaided.get("waive_fine").score / 10


def test_a_revoked_tool_is_neither_ranked_kept_nor_found(shelf):
    before = shelf.sent(TIME)
    shelf.group.tools.remove(Tool.objects.get(name="city_clock"))

    offer = shelf.offer(TIME, previous=before)
    finding = find_tools(permitted=permitted_tools(shelf.user), query=TIME, offered=[])

    assert offer.rank_of("city_clock") is None
    assert "city_clock" not in [tool.name for tool in offer.tools + asyncio.run(finding).tools]


def test_a_tool_that_was_called_stays_through_messages_on_other_subjects(shelf):
    said = ["Do it", Utterance("assistant", "", ("find_tools", "zorp")), "Play jazz", "Rain today?"]

    sent = shelf.sent(*said)

    assert len(sent) == 10 and {"zorp", "weather_forecast"} <= set(sent)


@pytest.mark.parametrize("mode", ["on", "shadow", "off"])
def test_the_schemas_take_a_third_of_the_context_at_most(shelf, settings, mode):
    settings.TOOLCRIB_SELECTION = mode

    tools = shelf.offer("Water the plants", context_tokens=450).tools

    assert "water_plants" in [tool.name for tool in tools]
    assert sum(tool.tokens for tool in tools) <= 150


def test_a_pinned_tool_is_one_of_the_ten(shelf):
    before = shelf.sent(TIME)
    left_out = next(name for name in CATALOGUE if name not in before)
    Tool.objects.filter(name=left_out).update(pinned=True)

    sent = shelf.sent(TIME, previous=before)

    assert len(sent) == 10
    assert {left_out, "city_clock"} <= set(sent)


def test_the_offer_stands_until_a_message_needs_another_tool(shelf):
    first = shelf.sent(TIME)
    earlier = [TIME, Utterance("assistant", "Noon.", ("city_clock",))]
    other = next(name for name in CATALOGUE if name not in first)

    assert shelf.sent(*earlier, "And the time in Lima?", previous=first) == first
    assert other in shelf.sent(*earlier, CATALOGUE[other], previous=first)
    assert len(shelf.sent(TIME, previous=list(CATALOGUE))) == 10


def test_odd_messages_are_ranked_like_any_other(shelf):
    for message in ["", " \n", "?!", "東京は今何時ですか？", "a. " * 60_000, "x" * 200_000]:
        offer = shelf.offer(message, Utterance("assistant", message), message)
        assert (len(offer.tools), offer.fallback) == (10, "")
    assert "translate_text" in shelf.sent("lorem ipsum " * 15_000 + "\nTranslate that into French")


def test_shadow_mode_sends_everything_and_still_ranks(shelf, settings):
    settings.TOOLCRIB_SELECTION = "shadow"

    offer = shelf.offer(TIME)

    assert [tool.name for tool in offer.tools] == sorted(CATALOGUE)
    assert offer.rank_of("city_clock") == 1


def test_with_selection_off_only_a_limit_leaves_tools_out(shelf, settings):
    settings.TOOLCRIB_SELECTION = "off"

    assert shelf.sent(TIME) == sorted(CATALOGUE)
    assert shelf.sent("Water the plants", max_tools=1) == ["water_plants"]
    settings.TOOLCRIB_TOOL_TOKEN_BUDGET = 100
    offer = shelf.offer("Water the plants")
    assert "water_plants" in [tool.name for tool in offer.tools]
    assert sum(tool.tokens for tool in offer.tools) <= 100


@pytest.mark.parametrize("mode", ["on", "off"])
def test_schemas_are_not_prepared_on_the_event_loop(shelf, settings, monkeypatch, mode):
    def prepare(schema, **options):
        threads.add(threading.current_thread())
        return make_portable(schema, **options)

    threads, settings.TOOLCRIB_SELECTION = set(), mode
    monkeypatch.setattr("tools.models.tool.make_portable", prepare)
    shelf.add({"feed_cat": "Dispense food for a cat."})

    shelf.offer(TIME)

    assert permitted_tools(shelf.user).tokens  # As the turn does, for its card.
    assert threads and threading.current_thread() not in threads


def test_a_local_model_starts_with_as_many_of_the_best_as_its_context_warrants(shelf):
    few = shelf.offer(TIME, is_local=True, context_tokens=2048).tools

    assert few[0].name == "city_clock" and len(few) > 1
    assert sum(tool.tokens for tool in few) <= 2048 / 16
    assert len(shelf.sent(TIME, is_local=True)) == len(shelf.sent(TIME, context_tokens=2048)) == 10


def test_a_local_model_gets_the_best_tool_and_the_one_just_called_whatever_their_size(shelf):
    called = ["Acme", Utterance("assistant", "", ("search_orders",))]

    sent = shelf.sent(*called, TIME, is_local=True, context_tokens=400)

    assert set(sent) == {"city_clock", "search_orders"}


def test_a_message_read_ahead_is_embedded_once_and_only_for_its_sender(shelf, monkeypatch):
    def ranks(message, user_id):
        permitted, dialogue = permitted_tools(shelf.user), [Utterance("user", message)]
        ranking, _ = asyncio.run(selector.rank(permitted, dialogue, user_id=user_id))
        return ranking.among(CATALOGUE)

    expected, embedded, embed_parts = ranks(TIME, None), [], Embedder.embed_parts

    def embed_and_count(self, parts, **options):
        embedded.append(parts)
        return embed_parts(self, parts, **options)

    monkeypatch.setattr(Embedder, "embed_parts", embed_and_count)

    read_ahead(TIME, shelf.user)
    assert ranks(TIME, shelf.user.pk + 1) == expected and len(embedded) == 2
    assert ranks(TIME, shelf.user.pk) == expected and len(embedded) == 2

    read_ahead(TIME, shelf.user)  # Say that this one is refused.
    assert ranks("Play some jazz", shelf.user.pk)[0].name == "play_song"
