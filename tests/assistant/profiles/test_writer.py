import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from assistant.profiles import writer
from assistant.profiles.tasks import write_due
from selection.models import Profile, ProfileLanguages, ProfileWriting
from selection.profiles import ProfileData, save_profiles
from tests.assistant.profiles.helpers import answer, asked_in, profile
from tests.support.desk import DESK, fillers
from tests.support.model import Script
from tools.models import Tool


def run(*arguments):
    call_command(*map(str, arguments), stdout=(out := StringIO()))
    return out.getvalue()


def test_each_tool_is_described_once_and_again_when_it_changes(grant, model):
    grant(fillers(60))

    write_due()
    write_due()

    assert sorted(len(asked_in(request)) for request in model.requests) == [10, 25, 25]
    assert all("gauge_59" in r.texts("system")[0] and not r.tools for r in model.requests)
    assert Profile.objects.count() == 60 and ProfileWriting.objects.get().tokens > 0

    Tool.objects.filter(name="gauge_7").update(description="Read the thermometer.")
    write_due()

    assert [asked_in(request) for request in model.requests[3:]] == [["gauge_7"]]


def test_only_valid_profiles_of_the_tools_asked_about_are_taken(grant, model):
    grant(fillers(1), source="boiler")
    writer.stop(Tool.objects.get().source)
    grant(DESK)
    lines = [
        profile("gauge_0"),
        profile("send_mail", use=7),
        profile("find_invoices", edited=True, requests=["who owes {us}?"], needs=["gauge_0", "x"]),
        '{"tool": "send_mail", "use": 1, "requests": ["cut o',
    ]
    model.will_say('Here you go:\n```json\n{"profiles": [\n' + ",\n".join(lines))

    write_due()

    taken = Profile.objects.get(tool__name="find_invoices")
    assert (taken.requests, taken.needs, taken.edited) == (["who owes {us}?"], [], False)
    assert asked_in(model.requests[1]) == ["send_mail"]
    assert not Profile.objects.filter(tool__name="gauge_0").exists()


def test_a_run_goes_on_after_a_failure_without_paying_twice(grant, model):
    grant(fillers(60))
    model.will(Script(status=401))

    write_due()
    write_due()  # Too soon.

    assert (len(model.requests), ProfileWriting.objects.get().failures) == (3, 1)
    assert 0 < Profile.objects.count() < 60
    ProfileWriting.objects.update(retry_at=timezone.now())

    write_due()

    assert (len(model.requests), Profile.objects.count()) == (4, 60)
    assert ProfileWriting.objects.get().error == ""


def test_a_tool_that_the_model_keeps_missing_is_given_up(grant, model):
    grant(DESK)
    model.respond = partial(answer, without=["send_mail"])

    write_due()
    write_due()

    assert len(model.requests) == 2
    with pytest.raises(CommandError, match="Run this again"):
        run("write_profiles")
    model.respond = answer
    assert "2 of 2 tools" in run("write_profiles", "--source", "more")


def test_a_model_that_writes_nothing_valid_is_not_paid_for_long(grant, model):
    grant(fillers(300))
    model.respond = None

    write_due()
    write_due()

    assert len(model.requests) == writer.REQUESTS_AT_ONCE
    assert "no valid profile" in ProfileWriting.objects.get().error


def test_an_admins_edit_outlasts_a_rewrite_in_the_teams_languages(grant, model):
    grant(DESK)
    write_due()
    save_profiles([ProfileData(tool="send_mail", use=3, requests=["ping Bo"], edited=True)])
    ProfileLanguages(names=["Dutch", "Tamil"]).save()

    run("write_profiles", "--again")

    assert asked_in(model.requests[1]) == ["find_invoices"]
    assert "Dutch, Tamil" in model.requests[1].texts("system")[0]
    assert Profile.objects.get(tool__name="send_mail").requests == ["ping Bo"]


def test_one_worker_writes_at_a_time(grant, model):
    grant(DESK)

    with writer.writing_lock(wait=True), ThreadPoolExecutor(1) as other:
        other.submit(write_due).result()
        other.submit(lambda: connection.close()).result()

    assert model.requests == []


def test_requests_fit_a_small_context(grant, model, settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 4096
    grant([tool | {"description": "Long. " * 500} for tool in fillers(20)])

    write_due()

    assert Profile.objects.count() == 20
    assert max(len(json.dumps(request.body)) for request in model.requests) < 3 * 4096


def test_an_import_states_the_cost_and_can_skip_it(model, tmp_path):
    (path := tmp_path / "desk.json").write_text(json.dumps({"tools": DESK}))
    importing = partial(run, "import_tools", path, "--source", "desk")

    assert "Writing 2 profiles with openai-chat:scripted" in importing("--dry-run")
    importing("--skip-profiles")
    assert "write_profiles --source desk" in importing()
    write_due()

    assert model.requests == []


@pytest.mark.parametrize(
    ("models", "chosen"), [(["openai-chat:a"], "off"), (["local:a"], ""), (["openai-chat:a"], "b")]
)
def test_nothing_is_written_without_a_model_for_it(grant, model, settings, models, chosen):
    settings.TOOLCRIB_MODELS, settings.TOOLCRIB_PROFILE_MODEL = models, chosen
    grant(DESK)

    write_due()

    assert model.requests == []
    with pytest.raises(CommandError, match="TOOLCRIB_PROFILE_MODEL"):
        run("write_profiles")


def test_tools_that_came_before_any_model_wait_for_an_admin(grant, model, settings):
    settings.TOOLCRIB_PROFILE_MODEL = "off"
    grant(DESK)
    write_due()

    settings.TOOLCRIB_PROFILE_MODEL = ""
    write_due()

    assert model.requests == []
    assert "2 of 2 tools" in run("write_profiles", "--source", "more")


def test_a_dry_run_of_apply_states_the_cost(tmp_path):
    paths = {"/loans": {"get": {"operationId": "listLoans", "responses": {}}}}
    (tmp_path / "desk.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    source = {"name": "desk", "kind": "openapi", "url": "https://desk.example.org"}
    site = {"sources": [source | {"document": "desk.json"}]}
    (path := tmp_path / "site.yaml").write_text(json.dumps(site))

    assert "desk: Writing 1 profile" in run("apply", path, "--dry-run")


def test_the_writing_model_need_not_be_offered_for_chat(grant, model, settings):
    settings.TOOLCRIB_PROFILE_MODEL = "anthropic:writer"
    grant(DESK)

    write_due()

    assert [(r.wire, r.body["model"]) for r in model.requests] == [("anthropic", "writer")]
