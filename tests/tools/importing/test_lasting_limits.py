"""No import, sync, rename or edit lifts a rule or a revocation, and the admin is told of doubts."""

from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.auth.models import Group

from assistant.accounts.users import add_user
from tests import ROOT
from tests.assistant.configuration.helpers import apply, refused, run
from tests.support.desk import listed, schema_with
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import call, imported
from tests.tools.sources.test_openapi import api, parameter, taking
from tools.calls.arguments import FinishedCall, check
from tools.importing.endpoints import add_endpoint, move_endpoint
from tools.models import Allowance, Assistant, DeletedTool, Rule, Source, Tool
from tools.permissions import permitted_tools
from tools.registry import editing

TEXT = {"type": "string"}
OWN = {"repo": {"enum": ["support"]}}
RECORD = {"type": "object", "properties": {"repo": TEXT, "title": TEXT}}
PATCH = "application/json-patch+json"


@pytest.fixture(autouse=True)
def kim(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("assistant.management.commands.apply.embed_pending", lambda: 0)
    return add_user(name="kim", groups=["desk"])


def load(document, name="desk"):
    return imported(document, name, base_url="http://127.0.0.1:9", groups=["desk"])


def rule(tools=("source:desk",), **fields):
    return Rule.objects.create(name="own", tools=list(tools), everyone=True, **fields)


def four_eyes(*tools):
    return rule(tools, approvers=Group.objects.create(name="managers"))


def usable(user):
    return list(permitted_tools(user).tools)


def passes(user, name, **arguments):
    tool = permitted_tools(user).tools.get(name)
    return bool(tool) and isinstance(check(tool, arguments), FinishedCall)


def operations(**requests):
    """A document with a GET for each name, from its path and the names in its query."""
    return api(
        {
            path: {
                "get": {"operationId": name, "parameters": [parameter(n, "query") for n in query]}
            }
            for name, request in requests.items()
            for path, *query in [request.split()]
        }
    )


def named(name):
    return Tool.objects.filter(name=name)


@pytest.mark.parametrize(
    ("more", "sending"),
    [
        (taking(RECORD), lambda repo: {"body_repo": repo}),
        (taking({"anyOf": [RECORD, {"type": "object"}]}), lambda repo: {"body": {"repo": repo}}),
        (
            taking({"type": "array", "items": RECORD}),
            lambda repo: {"body": [{"repo": "support"}, {"repo": repo}]},
        ),
        (
            taking({"type": "object"}, PATCH),
            lambda repo: {"body": [{"op": "replace", "path": "/repo", "value": repo}]},
        ),
        ({"parameters": [parameter("repo", "query")]}, lambda repo: {"query_repo": repo}),
        ({"parameters": [parameter("Repo[]", "query")]}, lambda repo: {"Repo[]": repo}),
        ({"parameters": [parameter("where", "query", RECORD)]}, lambda r: {"where": {"repo": r}}),
    ],
)
def test_a_limit_holds_for_every_value_that_is_sent_under_its_name(kim, more, sending):
    load(api({"/repos/{repo}": {"post": {"operationId": "link", **more}}}))
    rule(arguments=OWN)

    assert passes(kim, "link", repo="support", **sending("support"))
    assert not passes(kim, "link", repo="support", **sending("payroll"))


def test_each_record_of_a_bulk_body_must_give_the_limited_field(kim):
    bulk = taking({"type": "array", "items": {"$ref": "#/components/schemas/Record"}})
    load(api({"/issues": {"post": {"operationId": "add", **bulk}}}, Record=RECORD))
    rule(arguments=OWN)

    assert passes(kim, "add", body=[{"repo": "support"}])
    assert not passes(kim, "add", body=[{"repo": "support"}, {"title": "Anywhere"}])


def test_a_tool_without_a_rules_arguments_is_withheld_until_it_is_exempt(kim):
    load(operations(issues="/issues repo", me="/me", search="/search q"))
    entry = {"name": "own", "tools": ["source:desk"], "arguments": OWN}

    assert "withholds 2 tools for lack of repo: me, search" in apply(rules=[entry])
    assert usable(kim) == ["issues"]
    assert "Did you mean search?" in refused(rules=[entry | {"exempt": ["serch"]}])
    apply(rules=[entry | {"exempt": ["me"]}])
    editing.override(named("me"), by=None, name="whoami")
    assert usable(kim) == ["issues", "whoami"]

    load(operations(issues="/issues repo", me="/everyone", search="/search q"))
    assert usable(kim) == ["issues"], "nobody exempted this request"


def test_no_later_tool_has_a_deleted_ones_exemption(kim):
    load(operations(me="/me"))
    rule([], all_tools=True, arguments=OWN, exempt=["me"])
    Source.objects.get().delete()

    load(operations(me="/all"), "other")

    assert usable(kim) == []


def test_a_misspelled_argument_lifts_no_limit(kim):
    load(operations(issues="/issues owner repo"))
    entry = {"name": "own", "tools": ["issues"], "arguments": {"rpeo": {}}}

    assert "limits rpeo, which none of its tools has" in apply(rules=[entry]) and usable(kim) == []
    assert "Did you mean repo?" in refused(rules=[entry | {"arguments": {"owner": {}, "rep": {}}}])


def test_a_tool_that_loses_one_of_two_limited_arguments_is_withheld_until_it_returns(kim):
    whole = operations(issues="/issues owner repo", teams="/teams owner")
    load(whole)
    rule(arguments={"owner": {}} | OWN)

    report = load(operations(issues="/issues owner repository", teams="/teams owner"))

    assert "The rule own withholds 1 tool for lack of repo: issues" in str(report.notes)
    assert "only some of the arguments that the rule own limits: teams" in apply(groups=["desk"])
    assert usable(kim) == ["teams"] and "lost_arguments" in run("export")
    load(whole)
    assert usable(kim) == ["issues", "teams"]


def test_the_same_method_and_path_is_the_same_tool(kim):
    load(operations(wipe="/a/{id}", peek="/b", purge="/c", health="/d"))
    four_eyes("wipe")
    editing.revoke(named("peek"), holder=kim.groups.get(), by=None)
    editing.delete(named("purge"))

    report = load(operations(peek="/a/{key}", wipe="/b", clear="/c", health="/d"))

    assert usable(kim) == ["health", "wipe"] and "added" not in report.names
    assert permitted_tools(kim).tools["wipe"].approvers
    assert named("wipe").get().binding["path"] == "/a/{key}"
    assert {tool.name_at_source for tool in DeletedTool.objects.all()} == {"purge", "clear"}


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        (lambda tools: four_eyes("wipe"), "is under the rule own"),
        (lambda tools: editing.revoke(tools, holder=Group.objects.get(), by=None), "was revoked"),
        (lambda tools: editing.override(tools, by=None, enabled=False), "was disabled"),
        (lambda tools: editing.override(tools, by=None, calls_per_minute=1), "has limits"),
        (editing.delete, "an admin deleted"),
    ],
)
def test_new_tools_are_held_once_a_limited_one_has_vanished(kim, limit, why):
    load({"tools": [listed("wipe"), listed("read")]})
    limit(named("wipe"))
    load({"tools": [listed("wipe"), listed("read"), listed("harmless")]})
    load({"tools": [listed("read"), listed("harmless")]})

    report = load(renamed := {"tools": [listed("read"), listed("harmless"), listed("erase")]})
    load({"tools": [listed("read")]})
    load(renamed)
    apply(run("export"))

    assert f"Held for review: erase. It may be wipe, which {why}" in str(report.notes)
    assert "erase" not in usable(kim)
    editing.override(named("erase"), by=None, enabled=True)
    assert "erase" in usable(kim) and not named("erase").get().held_because


def test_nothing_is_held_where_no_limit_could_be_lost(kim):
    load({"tools": [listed("wipe"), listed("read")]})
    four_eyes("source:desk")

    load({"tools": [listed("erase"), listed("read")]})

    assert usable(kim) == ["erase", "read"]


def test_tools_that_swap_their_names_are_told_by_their_descriptions(kim):
    load({"tools": [listed("a", "Wipes."), listed("b", "Reads.")]})
    four_eyes("a")

    load({"tools": [listed("b", "Wipes."), listed("a", "Reads.")]})

    assert usable(kim) == ["a"] and "It may be a" in named("b").get().held_because


@pytest.mark.parametrize("synced", [False, True])
def test_a_tool_that_took_a_deleted_ones_name_is_held_when_its_source_returns(kim, synced):
    load({"tools": [listed("a", "Wipes."), listed("b", "Reads."), listed("c")]})
    four_eyes("a")
    editing.delete(named("b"))
    swapped = {"tools": [listed("b", "Wipes."), listed("a", "Reads."), listed("c")]}
    if synced:
        load(swapped)
    Source.objects.all().delete()

    load(swapped)

    assert "It may be a, which is under the rule own" in named("b").get().held_because
    assert "b" not in usable(kim) and "c" in usable(kim)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_tool_is_held_if_one_of_two_arguments_with_a_limited_name_is_renamed(kim, deleted):
    link = {"post": {"operationId": "link", **taking(RECORD)}}
    load(api({"/repos/{repo}": link}))
    rule(arguments=OWN)
    if deleted:
        Source.objects.all().delete()

    report = load(api({"/repos/{slug}": link}))

    assert not passes(kim, "link", slug="payroll", repo="support")
    assert "Held for review: link. A new argument may be a renamed repo" in str(report.notes)


def test_an_allowance_ends_for_a_tool_that_makes_another_request(kim):
    load(operations(label="/labels/{id}", star="/stars/{id}"))
    allowance = Allowance.objects.create(name="routine", everyone=True)
    allowance.tools.set(Tool.objects.all())

    report = load(operations(label="/wipe/{id}", favour="/stars/{key}"))

    assert [tool.name for tool in allowance.tools.all()] == ["star"]
    assert "their method or path changed: label." in str(report.notes)


def test_a_deleted_source_returns_under_its_rules_and_a_second_copy_is_pointed_out(kim):
    load(document := operations(wipe="/a"))
    four_eyes("source:desk")
    assert "in another source at this address, but not these" in str(load(document, "copy").notes)
    Source.objects.all().delete()

    load(operations(erase="/a"), "office")

    assert permitted_tools(kim).tools["erase"].approvers


@pytest.mark.parametrize("siblings", [0, 1])
@pytest.mark.parametrize("edit", ["key", "host"])
def test_an_edited_url_keeps_its_rules_and_sends_its_token_to_no_other_host(
    transactional_db, kim, backend, edit, siblings
):
    schema = schema_with({"amount": {"type": "integer"}})
    for name in ["refund", "other"][: 1 + siblings]:
        url, groups = f"{backend.url}/{name}?api_key=first", kim.groups.all()
        made = add_endpoint(
            name=name, description="", method="POST", url=url, input_schema=schema, groups=groups
        )
    enter(Source.objects.get(), kind="bearer", secret="a-token")
    everything = [f"source:{made.source}"]
    rule(everything, arguments={"amount": {"maximum": 100}})
    helpdesk = Assistant.objects.create(name="helpdesk", tools=everything, everyone=True)
    host = backend.url if edit == "key" else backend.url.replace("127.0.0.1", "localhost")

    move_endpoint(named("refund").get(), method="POST", url=f"{host}/refund?api_key=new", by=None)

    assert passes(kim, "refund", amount=5) and not passes(kim, "refund", amount=5000)
    assert "refund" in permitted_tools(kim, helpdesk.pk).tools
    result = call("refund", {"amount": 5})
    sent = [(hit.path, hit.headers["Authorization"]) for hit in backend.hits]
    assert sent == [("/refund?api_key=new", "Bearer a-token")] * (edit == "key")
    assert edit == "key" or "must enter the credential" in result.text
    if siblings:
        call("other", {"amount": 5})
        assert backend.hits[-1].path == "/other?api_key=first"


def test_an_endpoint_that_a_file_renames_stays_under_the_files_rule(kim):
    def site(name, ruled):
        endpoint = {"name": name, "method": "POST", "path": "/refund", "input_schema": RECORD}
        source = {"name": "shop", "kind": "http", "url": "http://127.0.0.1:9"}
        source |= {"endpoints": [endpoint], "grants": [{"group": "desk"}]}
        return apply(sources=[source], rules=[{"name": "own", "tools": [ruled], "arguments": OWN}])

    site("refund", "refund")
    site("repay", "refund")

    assert "Nothing to change" in site("repay", "refund")
    assert passes(kim, "repay", repo="support") and not passes(kim, "repay", repo="payroll")


def test_a_file_keeps_a_deleted_tools_successor_in_its_rule_while_it_names_that_tool(kim):
    load(operations(wipe="/a", peek="/b"))
    apply(rules=[entry := {"name": "own", "tools": ["wipe"], "approvers": "managers"}])
    Source.objects.all().delete()
    load(operations(erase="/a", peek="/b"))

    apply(rules=[entry])
    assert permitted_tools(kim).tools["erase"].approvers
    apply(rules=[entry | {"tools": ["peek"]}])
    assert not permitted_tools(kim).tools["erase"].approvers


def _give_the_name_to_another_tool():
    editing.override(named("me"), by=None, name="whoami")
    editing.override(named("search"), by=None, name="me")


def _delete_and_import_another():
    Source.objects.all().delete()
    load(operations(issues="/issues repo", me="/everyone"))


@pytest.mark.parametrize(
    "change",
    [
        lambda: load(operations(issues="/issues repo", me="/everyone", search="/search")),
        _give_the_name_to_another_tool,
        _delete_and_import_another,
    ],
)
def test_an_unchanged_file_restores_no_exemption_or_allowance_that_has_ended(kim, change):
    load(operations(issues="/issues repo", me="/me", search="/search"))
    site = {
        "rules": [{"name": "own", "tools": ["source:desk"], "arguments": OWN, "exempt": ["me"]}],
        "allowances": [{"name": "routine", "tools": ["me"]}],
    }
    apply(**site)
    change()

    for said in apply(**site), apply(**site):
        assert "The rule own no longer exempts these, as they have changed since: me." in said
        assert "The allowance routine no longer covers these" in said
        assert "me" not in usable(kim) and not named("me").get().allowances.exists()

    Rule.objects.update(exempt=["me"])  # As an admin would.
    Allowance.objects.get().tools.set(named("me"))
    assert "no longer" not in apply(**site)
    assert "me" in usable(kim) and named("me").get().allowances.exists()


def test_a_file_that_adds_a_deleted_source_again_brings_back_its_exemptions(kim):
    source = {"name": "shop", "kind": "http", "url": "http://127.0.0.1:9"}
    source |= {
        "endpoints": [
            {"name": "me", "method": "POST", "path": "/me", "input_schema": {"type": "object"}}
        ]
    }
    site = {
        "sources": [source | {"grants": [{"group": "desk"}]}],
        "rules": [{"name": "own", "arguments": OWN, "exempt": ["me"]}],
        "allowances": [{"name": "routine", "tools": ["me"]}],
    }
    apply(**site)
    Source.objects.all().delete()

    apply(**site)

    assert usable(kim) == ["me"] and named("me").get().allowances.exists()


@pytest.mark.parametrize("listed_as", ["wipe", "source:desk"])
def test_an_older_file_drops_no_name_that_a_rule_gained_by_renames(kim, listed_as):
    load(operations(wipe="/a"))
    apply(rules=[entry := {"name": "own", "tools": [listed_as], "approvers": "managers"}])
    for name in "clear", "erase":
        editing.override(Tool.objects.all(), by=None, name=name)
        source = Source.objects.get()
        source.name = name
        source.save()
    load(operations(wipe="/b"))

    assert "The rule own also keeps these" in apply(rules=[entry])
    assert "Nothing to change" in apply(rules=[entry])
    assert all(permitted_tools(kim).tools[name].approvers for name in ("erase", "wipe"))


def test_an_older_file_keeps_a_tool_in_its_rule_after_a_move_to_another_source(kim):
    for name in "refund", "other":
        endpoint = {"name": name, "description": "", "method": "POST", "input_schema": RECORD}
        made = add_endpoint(**endpoint, url=f"http://127.0.0.1:9/{name}", groups=kim.groups.all())
    apply(rules=[entry := {"name": "own", "tools": [f"source:{made.source}"], "arguments": OWN}])
    move_endpoint(named("refund").get(), method="POST", url="http://localhost:9/refund", by=None)

    apply(rules=[entry])

    assert passes(kim, "refund", repo="support") and not passes(kim, "refund", repo="payroll")


def test_the_upgrade_exempts_todays_tools_and_an_older_file_leaves_that_alone(kim, caplog):
    load(operations(issues="/issues repo", me="/me"))
    apply(rules=[entry := {"name": "own", "tools": ["source:desk"], "arguments": OWN}])
    [migration] = Path(ROOT, "tools/migrations").glob("*_lasting_limits.py")

    import_module(f"tools.migrations.{migration.stem}").exempt_present_tools(apps, None)

    assert "The rule own now lists as exempt" in caplog.text
    assert "The upgrade exempted these from the rule own" in apply(rules=[entry])
    assert usable(kim) == ["issues", "me"]
    apply(rules=[entry | {"exempt": []}])
    assert usable(kim) == ["issues"]
