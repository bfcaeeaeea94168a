import pytest
from django.contrib.auth.models import Group

from tests.support.backend import Backend
from tests.tools.sources.helpers import imported, listed
from tools.errors import SourceError
from tools.importing.endpoints import add_endpoint
from tools.importing.preview import Options, preview
from tools.importing.sync import apply, sources_due, sync_source
from tools.models import Source, SyncState, Tool
from tools.registry.cache import current_version
from tools.sources.http.documents import fetch_document
from tools.tasks import sync_due, sync_one

READ, WRITE = listed("read", readOnlyHint=True), listed("write")


@pytest.fixture
def server(db):
    """A source that was imported from an address, with its hints trusted."""
    with Backend() as server:
        server.body = {"tools": [READ, WRITE]}
        options = Options("desk", server.url, groups=["staff"], trust_hints=True, warm=True)
        apply(*preview(fetch_document(f"{server.url}/tools.json"), options))
        yield server


def synced(server, *tools):
    server.body = {"tools": tools}
    return sync_source(Source.objects.get(name="desk"))


def tool(name):
    return Tool.objects.get(name=name)


def test_hints_count_only_when_trusted(db):
    tools = {"tools": [READ, WRITE]}
    imported(tools)
    assert not tool("read").read_only

    imported(tools, trust_hints=True, warm=True)
    assert list(Tool.objects.values_list("read_only", "warm")) == [(True, True), (False, False)]

    imported(tools)
    assert not Tool.objects.filter(read_only=True).exists()


def test_a_sync_or_import_that_changes_nothing_reloads_no_worker(server):
    version = current_version()

    assert synced(server, READ, WRITE).summary == "2 unchanged"
    options = Options("desk", groups=["staff"], trust_hints=True, warm=True)
    apply(*preview(fetch_document(f"{server.url}/tools.json"), options))

    assert current_version() == version
    assert Tool.history.count() == 2


def test_a_change_shows_as_a_diff_and_voids_approvals(server):
    approved = tool("write").fingerprint

    synced(server, READ, listed("write", "Now also mails it."))

    new, old = tool("write").history.all()
    [change] = new.diff_against(old).changes
    assert (change.old, change.new) == ("Does a thing.", "Now also mails it.")
    assert tool("write").fingerprint != approved


def test_admins_edits_and_revocations_survive(server):
    Tool.objects.filter(name="write").update(
        name="renamed", description="Ours.", hidden_fields=["text"], read_only=True
    )
    tool("renamed").groups.clear()
    schema = {"type": "object", "properties": {"more": {"type": "string"}}}
    tools = [READ, listed("write", "Theirs.", schema), listed("new")]

    report = synced(server, *tools)
    imported({"tools": tools}, groups=["staff"], trust_hints=True)

    edited = tool("renamed")
    assert (edited.description, edited.hidden_fields, edited.read_only) == ("Ours.", ["text"], True)
    assert edited.input_schema == schema
    assert "kept the admin's description" in report.notes[0]
    assert [tool.name for tool in Group.objects.get().tools.all()] == ["new", "read"]


def test_a_source_can_close_the_gate_but_never_open_it(server):
    flipped = [listed("read", openWorldHint=True), listed("write", readOnlyHint=True)]

    assert "gated until an admin" in synced(server, *flipped).notes[0]
    assert tool("read").sends_outside
    assert not Tool.objects.filter(read_only=True).exists()

    synced(server, READ, flipped[1])
    imported({"tools": [READ, flipped[1]]}, trust_hints=True)
    assert tool("read").sends_outside
    assert not Tool.objects.filter(read_only=True).exists()


def test_a_vanished_tool_is_disabled_and_returns_unless_an_admin_disabled_it(server):
    Tool.objects.filter(name="write").update(enabled=False)
    by_hand = {"description": "", "method": "GET", "input_schema": {"type": "object"}}
    add_endpoint(name="mine", url=f"{server.url}/mine", source=Source.objects.get(), **by_hand)

    assert synced(server).summary == "2 vanished"
    assert [tool.name for tool in Tool.objects.filter(enabled=True)] == ["mine"]

    assert synced(server, READ, WRITE).summary == "2 returned"
    assert [tool.name for tool in Tool.objects.filter(enabled=True)] == ["mine", "read"]


def test_a_fetched_document_cannot_move_the_calls(db):
    document = {"openapi": "3.1.0", "servers": [{"url": "/v1"}], "paths": {"/a": {"get": {}}}}
    with Backend() as server:
        server.body = document
        apply(*preview(fetch_document(f"{server.url}/docs/api.json"), Options("api")))
        document["servers"] = [{"url": "https://elsewhere.example"}]

        sync_source(Source.objects.get())
        apply(*preview(fetch_document(f"{server.url}/docs/api.json"), Options("api")))

    assert Source.objects.get().url == f"{server.url}/v1"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 503}, "HTTP 503"),
        ({"status": None}, "could not be reached"),
        ({"delay": 1}, "within 0.2 s"),
        ({"body": "<html>Sign in</html>"}, "HTML"),
        ({"body": {"error": "busy"}}, "no longer a list of tools"),
    ],
)
def test_a_failed_sync_records_its_cause_and_changes_nothing(server, settings, fault, cause):
    settings.TOOLCRIB_LISTING_SECONDS = 0.2
    vars(server).update(fault)
    version = current_version()

    sync_one(Source.objects.get().pk)

    state = SyncState.objects.get()
    assert cause in state.error and not state.running
    assert current_version() == version


def test_only_sources_that_can_be_asked_fall_due(server, settings):
    imported({"tools": [listed("other")]}, name="file")
    assert sources_due() == []

    settings.TOOLCRIB_SYNC_MINUTES = 1e-9

    assert [source.name for source in sources_due()] == ["desk"]
    with pytest.raises(SourceError, match="Import it again"):
        sync_source(Source.objects.get(name="file"))


@pytest.mark.django_db(transaction=True)
def test_hung_sources_hold_up_no_other(settings):
    settings.TOOLCRIB_LISTING_SECONDS = 0.5
    with Backend() as hung, Backend() as well:
        hung.delay, well.body = 5, {"tools": [READ]}
        for number, server in enumerate([hung] * 5 + [well]):
            Source.objects.create(name=f"s{number}", kind="http", document_url=server.url)

        sync_due()

    first, *others = SyncState.objects.order_by("finished")
    assert first.summary == "1 added"
    assert [bool(state.error) for state in others] == [True] * 5


def test_a_tool_keeps_its_name_unless_it_is_taken_or_not_portable(server):
    names = ["a.b", "a_b", "read", "find_tools", "créer", "検索", "x" * 70, "x" * 71]
    imported({"tools": [listed(name) for name in names]}, name="more")

    given = dict(Tool.objects.filter(source__name="more").values_list("name_at_source", "name"))
    assert [given[n] for n in names[:5]] == [
        "more_a_b",
        "a_b",
        "more_read",
        "more_find_tools",
        "creer",
    ]
    for each in Tool.objects.all():
        each.full_clean()
