import asyncio
from pathlib import Path

from django.db import connections

from selection import snapshot, tasks
from selection.embedding import _fetch
from selection.models import Embedding, Example
from selection.refresh import embed_pending, with_embedding_state
from selection.selector import selector
from tests.selection.shelf import CATALOGUE
from tools.models import Tool

HUNGRY = "My kitten is hungry"


def states():
    return set(with_embedding_state(Tool.objects.all()).values_list("embedding_state", flat=True))


def test_an_edit_counts_at_once_by_keyword_and_by_meaning_once_embedded(shelf, monkeypatch):
    enqueued = []
    monkeypatch.setattr(tasks.embed, "delay", lambda: enqueued.append(tasks.embed))
    tool = Tool.objects.get(name="city_clock")
    tool.description = "Dispense food for a cat."
    tool.save()

    assert shelf.offer("Dispense the food").rank_of("city_clock") == 1
    assert not selector.snapshot.index.embedded.all()  # The old text's vector is not used.
    [task] = enqueued
    task()

    assert shelf.offer(HUNGRY).rank_of("city_clock") <= 2
    assert states() == {"current"}


def test_a_tool_without_a_vector_is_reachable(shelf):
    shelf.add({"feed_cat": "Dispense food for a cat."})

    assert shelf.offer("Feed the cat").rank_of("feed_cat") == 1
    assert states() == {"current", "missing"}


def test_only_what_changed_is_embedded_again(shelf):
    assert embed_pending() == 0
    Tool.objects.filter(name="zorp").update(timeout_seconds=5)
    assert embed_pending() == 0

    example = Example.objects.create(tool=Tool.objects.get(name="zorp"), text=HUNGRY)
    assert embed_pending() == 1
    assert shelf.offer("The cat needs feeding").rank_of("zorp") <= 2
    example.delete()
    assert embed_pending() == 1
    assert shelf.offer("The cat needs feeding").rank_of("zorp") > 2


def test_another_models_vectors_are_never_used(shelf, settings):
    weights = _fetch(settings.TOOLCRIB_EMBEDDING_MODEL, ["config.json"])
    settings.TOOLCRIB_EMBEDDING_MODEL = folder = str(Path(weights).parent)
    selector.snapshot = snapshot.Snapshot.empty()  # In place of a restart.

    assert shelf.offer("Water the plants").rank_of("water_plants") == 1
    assert not selector.snapshot.index.embedded.any()
    embed_pending()

    assert shelf.offer("Is it going to be sunny?").rank_of("weather_forecast") == 1
    assert set(Embedding.objects.values_list("model", flat=True)) == {folder}


def test_an_unchanged_registry_costs_selection_no_query(shelf, monkeypatch):
    shelf.offer("Hello")
    turn = shelf.selecting("Water the plants")
    monkeypatch.setattr(type(connections["default"]), "cursor", None)  # Any thread's.

    made = asyncio.run(turn)

    monkeypatch.undo()
    assert (made.fallback, made.tools[0].name) == ("", "water_plants")


def test_a_vector_that_another_model_writes_during_a_load_is_not_used(shelf, monkeypatch):
    def overwritten_first(ids):
        Embedding.objects.filter(pk__in=ids).update(model="other", text_digest="", dimensions=7)
        return stored(ids)

    stored = snapshot._stored
    monkeypatch.setattr(snapshot, "_stored", overwritten_first)
    Tool.objects.filter(name="zorp").update(timeout_seconds=5)

    assert shelf.offer("Water the plants").fallback == ""
    assert selector.snapshot.index.embedded.sum() == len(CATALOGUE) - 1
