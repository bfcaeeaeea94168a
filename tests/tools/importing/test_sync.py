import pytest
from django.contrib.auth.models import Group

from tests.support.backend import Backend
from tests.support.desk import listed
from tests.tools.sources.helpers import imported
from tools.errors import SourceError
from tools.importing.endpoints import add_endpoint
from tools.importing.preview import Options, preview
from tools.importing.sync import apply, sources_due, sync_source
from tools.models import Source, SyncState, Tool
from tools.registry import editing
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


def choose(tool_name, **values):
    return editing.override(Tool.objects.filter(name=tool_name), by=None, **values)


def revoke(*names):
    editing.revoke(Tool.objects.filter(name__in=names), holder=Group.objects.get(), by=None)


def granted():
    return [tool.name for tool in Group.objects.get().tools.all()]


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
    choose("write", name="renamed", description="Ours.", hidden_fields=["text"], read_only=True)
    revoke("renamed")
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

    assert "gated until an admin" in synced(server, *flipped).notes[1]
    assert tool("read").sends_outside
    assert not Tool.objects.filter(read_only=True).exists()

    synced(server, READ, flipped[1])
    imported({"tools": [READ, flipped[1]]}, trust_hints=True)
    assert tool("read").sends_outside
    assert not Tool.objects.filter(read_only=True).exists()


def test_a_vanished_tool_is_disabled_and_returns_unless_an_admin_disabled_it(server):
    choose("write", enabled=False)
    by_hand = {"description": "", "method": "GET", "input_schema": {"type": "object"}}
    add_endpoint(name="mine", url=f"{server.url}/mine", **by_hand)
    Tool.objects.filter(name="mine").update(source=Source.objects.earliest("pk"))
    Source.objects.latest("pk").delete()

    assert synced(server).summary == "2 vanished"
    assert [tool.name for tool in Tool.objects.filter(enabled=True)] == ["mine"]

    assert synced(server, READ, WRITE).summary == "2 returned"
    assert [tool.name for tool in Tool.objects.filter(enabled=True)] == ["mine", "read"]


@pytest.mark.parametrize("trusted", [True, False])
def test_requiring_approval_outlasts_a_change_of_trust(db, trusted):
    imported({"tools": [READ]}, trust_hints=trusted)
    choose("read", read_only=False)

    imported({"tools": [READ]})
    imported({"tools": [READ]}, trust_hints=True, warm=True)

    assert not tool("read").read_only and not tool("read").warm


@pytest.mark.parametrize("method", ["get", "post"])
def test_a_read_whose_path_changed_is_gated_again(db, method):
    def document(path):
        return {"openapi": "3.1.0", "paths": {path: {method: {"operationId": "search"}}}}

    imported(document("/search"))
    choose("search", read_only=True)
    imported(document("/search"))
    assert tool("search").read_only

    report = imported(document("/purge"))

    assert not tool("search").read_only and not tool("search").overrides
    assert f"/search became {method.upper()} /purge" in report.notes[-1]


def test_a_deleted_tool_stays_deleted(server):
    editing.delete(Tool.objects.filter(name="read"))

    assert synced(server, READ, WRITE).skipped == {"read": "An admin deleted it."}
    assert granted() == ["write"]


def test_a_choice_made_while_a_tool_is_gone_holds_when_it_returns(server):
    synced(server)
    choose("read", enabled=False)
    choose("write", enabled=True)
    assert not Tool.objects.filter(enabled=True).exists()

    synced(server, READ, WRITE)

    assert (tool("read").enabled, tool("write").enabled) == (False, True)


def test_a_group_that_lost_all_of_a_source_gets_nothing_until_it_is_granted_again(server):
    revoke("read", "write")

    synced(server, READ, WRITE, listed("new"))
    assert granted() == []

    imported(server.body, groups=["staff"])
    assert granted() == ["new", "read", "write"]


def test_an_import_grants_to_a_group_that_the_source_already_lists(db):
    imported({"tools": [READ, WRITE]})
    Source.objects.get().groups.create(name="staff")

    imported({"tools": [READ, WRITE]}, groups=["staff"])
    assert granted() == ["read", "write"]

    revoke("write")
    assert "Still revoked" in imported({"tools": [READ, WRITE]}, groups=["staff"]).notes[-1]
    assert granted() == ["read"]


def test_edits_can_be_dropped(server):
    choose("write", description="Ours.", read_only=False, calls_per_minute=5)
    synced(server, READ, listed("write", "Theirs."))

    editing.follow_source(Tool.objects.all(), by=None)

    assert tool("write").description == "Theirs."
    assert (tool("write").overrides, tool("write").calls_per_minute) == ({"read_only": False}, 5)


def test_a_read_that_takes_an_address_is_flagged_unless_its_source_or_an_admin_says_closed(server):
    page = {"type": "object", "properties": {"url": {"type": "string"}}}
    closed = listed("closed", schema=page, readOnlyHint=True, openWorldHint=False)

    report = synced(server, READ, closed, listed("fetch", schema=page, readOnlyHint=True))
    assert [tool.name for tool in Tool.objects.filter(sends_outside=True)] == ["fetch"]
    assert report.unstated_reads == [tool("read")]

    choose("fetch", sends_outside=False)
    synced(server, READ, closed, listed("fetch", "New.", page, readOnlyHint=True))
    assert not tool("fetch").sends_outside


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
