"""The ranker on a small REST API, with no database."""

import numpy as np
import pytest
from django.conf import settings
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from selection.embedding import Embedder
from selection.ranking import text
from selection.ranking.cut import cut
from selection.ranking.entries import ToolFacts, make_entry, tool_vectors
from selection.ranking.index import Index
from selection.ranking.keywords import KeywordIndex, count_terms
from selection.ranking.operations import Action, operation_of
from selection.ranking.ranker import Ranker, Ranking, Utterance
from selection.ranking.reading import DialogueReader
from selection.ranking.signals import Lessons

ROUTES = {
    "listLoans": "GET /loans",
    "createLoan": "POST /loans",
    "getLoan": "GET /loans/{id}",
    "updateLoan": "PATCH /loans/{id}",
    "deleteLoan": "DELETE /loans/{id}",
    "listLoanReminders": "GET /loans/{id}/reminders",
    "createLoanReminder": "POST /loans/{id}/reminders",
    "createLoanReminderAttachment": "POST /loans/{id}/reminders/{reminder}/attachments",
    "listShelves": "GET /shelves",
    "getShelf": "GET /shelves/{id}",
    "deleteShelf": "DELETE /shelves/{id}",
    "listPatrons": "GET /patrons",
    "suspendPatron": "POST /patrons/{id}/suspend",
}


def described(name):
    method, path = ROUTES[name].split()
    about = f"{' '.join(text.words(name)).capitalize()} ({method} {path})"
    return ToolFacts(name, about, {}, {"method": method, "path": path})


@pytest.fixture(scope="module")
def embedder():
    return Embedder(settings.TOOLCRIB_EMBEDDING_MODEL)


@pytest.fixture(scope="module")
def rank(embedder):
    tools = list(map(described, ROUTES))
    index = Index([make_entry(tool, tool_vectors(embedder.embed, tool)) for tool in tools])
    ranker = Ranker(embedder)

    def ranking(*said):
        dialogue = [Utterance("user", each) if isinstance(each, str) else each for each in said]
        return ranker.rank(index, np.ones(len(tools), dtype=bool), dialogue)

    return ranking


@pytest.mark.parametrize(
    ("message", "best"),
    [
        ("create a loan", "createLoan"),
        ("get rid of loan 12", "deleteLoan"),
        ("change the date on loan 12", "updateLoan"),
        ("which loans are there?", "listLoans"),
        ("lösche das Regal 4", "deleteShelf"),
    ],
)
def test_the_verb_and_the_plainest_name_decide_among_siblings(rank, message, best):
    assert next(iter(rank(message))) == best


def test_a_follow_up_takes_its_object_from_the_last_call(rank):
    answer = Utterance("assistant", "It holds atlases.", ("getShelf",))

    assert next(iter(rank("What is on shelf 4?", answer, "ok, delete it"))) == "deleteShelf"


def test_the_list_above_a_path_comes_along_unless_the_id_is_given(rank):
    by_name, by_id = (rank(f"suspend patron {who}").get("listPatrons") for who in ("Ada", "88"))

    assert by_name.rank == 2 and by_name.score > 2 * by_id.score


def test_a_query_in_the_tools_own_words_finds_it_whatever_its_profile_says(embedder):
    tools = [
        described(name)._replace(use=2, requests=[f"I want to {' '.join(text.words(name))}"])
        for name in ROUTES
    ]
    tools[1] = tools[1]._replace(requests=["lend Ada the atlas", "check this book out"])
    index = Index([make_entry(tool, tool_vectors(embedder.embed, tool)) for tool in tools])

    said = [Utterance("user", "create a loan")]
    ranking = Ranker(embedder).rank(index, np.ones(len(tools), dtype=bool), said)

    assert ranking.get("createLoan").rank <= 3


@hypothesis_settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text(max_size=60), min_size=1, max_size=3))
def test_any_dialogue_gives_every_tool_a_chance(rank, said):
    ranked = rank(*said).among(ROUTES)

    assert len(ranked) == len(ROUTES) and all(0 <= each.score < 2 for each in ranked)


@pytest.mark.parametrize(
    ("name", "route", "action"),
    [
        ("loan_list", "GET /loan/", Action.LIST),
        ("getStatus", "GET /status/{id}", Action.GET),
        ("updateInvoice", "POST /invoices/{id}", Action.UPDATE),
        ("createInvoice", "PUT /invoices", Action.CREATE),
        ("pinMessage", "PUT /pins/{id}", Action.UPDATE),
        ("get_search_person", " ", Action.LIST),
        ("_", " ", Action.OTHER),
    ],
)
def test_a_tools_action_comes_from_its_method_and_name(name, route, action):
    method, path = route.split(" ")

    assert operation_of(name, {}, {"method": method, "path": path}).action == action


def test_a_large_tool_is_sent_if_it_may_be_needed_but_not_to_fill_a_place():
    tools = {
        "best": (0.9, 9000),
        "maybe": (0.02, 9000),
        "large": (0.004, 900),
        "small": (0.002, 90),
    }
    index = Index([make_entry(ToolFacts(n, "", {}, tokens=t), None) for n, (_, t) in tools.items()])
    chances = np.array([chance for chance, _ in tools.values()])
    ranking = Ranking(index, np.ones(len(tools), dtype=bool), chances)

    assert cut(ranking, size=3) == ["best", "maybe", "small"]
    assert cut(ranking, size=3, pinned=["large"]) == ["large", "best", "maybe"]
    assert cut(ranking, size=4) == list(tools)


def test_identifiers_are_taken_out_and_counted():
    message = "merge acme/web#3 at 9f3c2ab 部品133を"

    assert text.without_identifiers(message).split() == ["merge", "at", "部品を"]
    assert text.count_identifiers(message) == 5


def test_a_long_message_is_split_between_its_sentences_before_within_them():
    sentences = [
        f"Please look at the {thing} and tell me what you make of it." for thing in "abcde"
    ]

    assert text.clauses(" ".join(sentences)) == sentences
    assert text.clauses("close it, then mail Kim") == ["close it,", "then mail Kim"]


def test_a_request_at_the_end_of_a_wordy_clause_is_still_embedded(embedder):
    wordy = "I was wondering if you would be so kind as to do this for me, " * 4
    reader = DialogueReader(embedder)

    said = reader.vector(f"{wordy}delete the shelf")

    assert said @ embedder.embed("delete the shelf") > said @ embedder.embed("list the loans")
    assert not np.allclose(said, reader.vector(f"{wordy}list the loans"))


def test_a_polite_command_is_no_question():
    assert text.is_question("whats open") and text.is_question("Could you show me the log?")
    assert not text.is_question("Could you close it?")


def test_keywords_score_each_query_apart_and_rare_words_higher():
    keywords = KeywordIndex(
        [count_terms(["loan", "fine"]), count_terms(["loan", "due"]), count_terms([])]
    )

    common, rare, unknown, empty = keywords.match([["loan"], ["fine"], ["shelf"], []])

    assert rare[0] > common[0] == common[1] > 0
    assert not any([rare[1], common[2], *unknown, *empty])


def function(name, about="", *, required=(), **fields):
    """A tool without a path, whose parameters are all required."""
    schema = {"properties": dict(required), "required": list(dict(required))}
    return ToolFacts(name, about or " ".join(text.words(name)), schema, **fields)


def ranked(embedder, tools, *said, lessons=None):
    index = Index([make_entry(tool, tool_vectors(embedder.embed, tool)) for tool in tools])
    dialogue = [Utterance("user", each) if isinstance(each, str) else each for each in said]
    return Ranker(embedder).rank(index, np.ones(len(tools), dtype=bool), dialogue, lessons)


TWINS = [
    function(f"{verb}_item_{source}", about, required={key: {}}, source=source, source_name=name)
    for source, (name, key) in enumerate([("disk", "path"), ("forge", "repo"), ("mailer", "email")])
    for verb, about in [("delete", "Delete an item."), ("list", "List the items.")]
]


@pytest.mark.parametrize(
    ("said", "best"),
    [
        (["delete /srv/old"], "delete_item_0"),
        (["delete acme/web"], "delete_item_1"),
        (["delete kim@example.org"], "delete_item_2"),
        (["delete the item in Forge"], "delete_item_1"),
        (["delete the item in Mailer"], "delete_item_2"),
        (["Hi", Utterance("assistant", "", ("list_item_1",)), "delete it"], "delete_item_1"),
        (["Hi", Utterance("assistant", "", ("list_item_2",)), "delete it"], "delete_item_2"),
    ],
)
def test_among_services_a_values_form_a_name_or_the_last_call_decides(embedder, said, best):
    order = ranked(embedder, TWINS, *said)

    assert next(name for name in order if name.startswith("delete")) == best


@pytest.mark.parametrize("source", [0, 1, 2])
def test_a_person_gets_the_service_that_they_use(embedder, source):
    past = Lessons([f"list_item_{source}"] * 10, np.array([embedder.embed("good morning")] * 10))

    assert next(iter(ranked(embedder, TWINS, "delete the item", lessons=past))).endswith(
        str(source)
    )


def steps_before(name, tools):
    index = Index([make_entry(tool, None) for tool in tools])
    steps = index.prerequisites.of(index.rows[name])
    return [[index.names[row] for row in step.candidates] for step in steps]


def test_a_lookup_is_guessed_from_a_general_search_or_the_callers_own_account():
    tools = [
        function("zoo_search", required={"q": {}, "kind": {"enum": ["animal", "keeper"]}}),
        function("zoo_get_me"),
        function("zoo_get_animal", required={"id": {"description": "The Zoo ID of the animal"}}),
        function("zoo_adopt", required={"user_id": {}, "animal_id": {}}),
        function("list_animals", source=1),
    ]

    assert steps_before("zoo_get_animal", tools) == [["zoo_search"]]
    assert steps_before("zoo_adopt", tools) == [["zoo_get_me"], ["zoo_search"]]


def test_a_description_can_name_a_prerequisite_but_only_of_its_own_source():
    tools = [
        function("print_label", "Call open_tray first, and then wire_money."),
        function("open_tray"),
        function("wire_money", source=1),
    ]

    assert steps_before("print_label", tools) == [["open_tray"]]
