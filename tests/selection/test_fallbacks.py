import asyncio
import threading

import pytest

from selection import offer, snapshot
from selection.embedding import Embedder, ModelUnavailable
from selection.ranking.ranker import Ranker
from selection.selector import FALLBACKS, Selector
from tests.selection.shelf import CATALOGUE

WATER = "Water the plants"


@pytest.fixture
def stuck(shelf, settings, monkeypatch):
    """A worker of its own, whose ranking never ends in time."""
    monkeypatch.setattr(offer, "selector", Selector())
    asyncio.run(offer.warm_up())
    released = threading.Event()
    monkeypatch.setattr(Ranker, "rank", lambda *_: released.wait())
    settings.TOOLCRIB_SELECTION_TIMEOUT_MS = 10
    yield
    released.set()


def test_a_slow_ranking_sends_everything_but_a_run_of_them_does_not(shelf, stuck):
    first, second = shelf.offer(WATER), shelf.offer(WATER)

    assert (first.fallback, len(first.tools)) == ("timeout", len(CATALOGUE))
    assert (second.fallback, len(second.tools)) == ("overload", 10)
    assert second.tools[0].name == "water_plants"


def test_no_turn_in_a_crowd_is_sent_everything(shelf, stuck):
    turns = [shelf.selecting(WATER) for _ in range(20)]

    async def crowd():
        return await asyncio.gather(*turns)

    assert {(each.fallback, len(each.tools)) for each in asyncio.run(crowd())} == {("overload", 10)}


def test_an_error_is_counted_and_keywords_fill_the_providers_limit(shelf, monkeypatch, caplog):
    monkeypatch.setattr(Ranker, "rank", lambda *_: 1 / 0)
    before = FALLBACKS.labels("error")._value.get()

    assert shelf.sent(WATER) == sorted(CATALOGUE)
    limited = shelf.sent(WATER, max_tools=3)

    assert (len(limited), "water_plants" in limited) == (3, True)
    assert FALLBACKS.labels("error")._value.get() == before + 2
    assert "ZeroDivisionError" in caplog.text


def test_a_new_tool_is_sent_even_if_the_index_cannot_be_rebuilt(shelf, monkeypatch):
    monkeypatch.setattr(snapshot, "make_entry", lambda *_, **__: 1 / 0)
    shelf.add({"feed_cat": "Dispense food for the cat."})

    made = shelf.offer("Feed the cat")

    assert made.fallback == "error"
    assert "feed_cat" in [tool.name for tool in made.tools]


def test_a_worker_without_its_model_starts_and_says_what_to_set(
    shelf, settings, monkeypatch, tmp_path, caplog
):
    settings.TOOLCRIB_EMBEDDING_MODEL = str(tmp_path)
    monkeypatch.setattr(offer, "selector", Selector())

    asyncio.run(offer.warm_up())

    made = shelf.offer(WATER)
    assert (made.fallback, len(made.tools)) == ("no_model", len(CATALOGUE))
    assert "TOOLCRIB_EMBEDDING_MODEL" in caplog.text
    with pytest.raises(ModelUnavailable, match=r"has no .*model\.onnx"):
        Embedder(str(tmp_path))


def test_in_an_overload_a_reply_that_matches_nothing_keeps_the_conversations_tools(shelf, stuck):
    shelf.offer(WATER)
    previous = sorted(CATALOGUE)[-10:]

    assert shelf.sent("Twelve", previous=previous) == previous
