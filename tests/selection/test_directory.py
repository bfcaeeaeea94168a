import asyncio

import pytest

from selection.directory import Directory, directory_of
from selection.finding import find_tools
from tests.selection.shelf import CATALOGUE
from tools.models import Source, Tool
from tools.permissions import permitted_tools
from tools.schemas.spec import estimate_tokens


def tools_of(source, count, *, tags):
    source = Source(name=source)
    return [
        Tool(source=source, name=f"{source.name}_tool_{n:04}", tag=f"part{n % tags}")
        for n in range(count)
    ]


def find(shelf, **arguments):
    found = asyncio.run(find_tools(permitted=permitted_tools(shelf.user), **arguments))
    return [tool.name for tool in found.tools], "\n".join(found.notes)


def test_names_are_grouped_in_the_same_bytes_whatever_their_order():
    tools = [*tools_of("shop", 3, tags=2), Tool(source=Source(name="desk"), name="ring")]

    text = Directory(tools).text()

    assert text.splitlines() == [
        "desk: ring",
        "shop/part0: shop_tool_0000 shop_tool_0002",
        "shop/part1: shop_tool_0001",
    ]
    assert Directory(reversed(tools)).text() == text


def test_the_largest_source_is_folded_first():
    text = Directory(tools_of("huge", 3000, tags=3) + tools_of("tiny", 5, tags=1)).text()

    assert (
        "huge/part2 (1000 tools)" in text and "huge_tool" not in text and "tiny_tool_0004" in text
    )


@pytest.mark.parametrize("tokens", [100, 400, 6000])
@pytest.mark.parametrize(("sources", "each"), [(1, 3000), (3000, 1), (40, 100)])
def test_a_directory_keeps_to_its_budget(tokens, sources, each):
    tools = [tool for n in range(sources) for tool in tools_of(f"s{n}", each, tags=each)]

    assert estimate_tokens(Directory(tools).text(tokens)) <= tokens + 12


def test_the_directory_is_built_once_and_follows_a_revocation(shelf):
    before = directory_of(permitted_tools(shelf.user))
    assert directory_of(permitted_tools(shelf.user)) is before and "zorp" in before.text()

    shelf.group.tools.remove(Tool.objects.get(name="zorp"))

    assert "zorp" not in directory_of(permitted_tools(shelf.user)).text()
    assert "zorp" not in find(shelf, group="shelf")[1]
    assert find(shelf, names=["zorp"]) == ([], "No such tool: zorp. Try a query.")


def test_a_name_is_found_however_it_is_asked_for(shelf):
    assert find(shelf, names=["zorp", "PlaySong", "zorp"]) == (["zorp", "play_song"], "")
    for query in ["zorp", "ZORP", "the weather forecast, with `zorp`", "internal utility"]:
        assert find(shelf, query=query)[0][0] == "zorp"


def test_a_query_gives_five_new_tools_and_the_better_ones_already_offered(shelf):
    names, _ = find(shelf, query="What time is it in Lima?", offered=["city_clock"])

    assert len(names) == 6 and names[0] == "city_clock"


@pytest.mark.parametrize("query", ["create a GitHub issue", "query the SQL database", "xqzv wkjh"])
def test_a_query_that_nothing_fits_loads_nothing_and_says_so(shelf, query):
    names, note = find(shelf, query=query)

    assert names == [] and note.startswith("No tool seems to do that")
    assert sum(f"\n{name}: " in note for name in CATALOGUE) == 5


def test_a_query_fits_by_meaning_in_any_language_or_by_words_before_embedding(shelf):
    shelf.add({"feed_cat": "Dispense food for a cat."})

    assert find(shelf, query="Währung umrechnen")[0][0] == "convert_currency"
    assert "feed_cat" in find(shelf, query="dispense something")[0]


def test_a_group_is_listed_or_searched(shelf):
    Tool.objects.filter(name__in=["play_song", "dim_lights"]).update(tag="smart-home")

    for group in ["shelf/smart-home", "Smart Home"]:
        names, listing = find(shelf, group=group)
        assert names == [] and "play_song: Play music" in listing and "zorp" not in listing
    assert find(shelf, group="smart-home", query="jazz music")[0] == ["play_song", "dim_lights"]
    assert find(shelf, group="cellar") == ([], "There is no such group.")


def test_a_long_listing_drops_its_summaries_and_then_says_what_it_left_out(shelf):
    names_only, partial = (find(shelf, group="shelf", listing_tokens=n)[1] for n in (150, 20))

    assert all(name in names_only for name in CATALOGUE) and "Play music" not in names_only
    assert "more: find them with a query" in partial


def test_an_empty_call_is_told_what_to_give(shelf):
    assert "Give `names`" in find(shelf, names=[], query=" ")[1]
