"""Calls that an admin or their user allowed beforehand run without asking."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from django.contrib.auth.models import Group

from assistant.accounts.users import add_user
from tests.assistant.admin.helpers import browser_of
from tests.assistant.configuration.helpers import apply, refused, run
from tests.support.agent import agent_of
from tests.support.chat import eventually
from tests.support.shop import PLANTED
from tools.models import Allowance, Call, Rule, Tool

PACKING = {"store": {"const": "north"}, "order": {}, "status": {"enum": ["packed"]}}


def allow(tool, arguments, **fields):
    allowance = Allowance.objects.create(name="usual", arguments=arguments, everyone=True, **fields)
    allowance.tools.add(Tool.objects.get(name=tool))
    return allowance


def pack(order, **more):
    return "edit_order", {"order": order, "status": "packed"} | more


def test_only_a_call_with_just_the_listed_arguments_is_allowed(shop):
    allow("edit_order", PACKING)
    others = [pack(1, store="south"), pack(1, packers=[]), ("edit_order", {"order": 1})]

    assert all(shop.asks("Do it", [call]).approvals for call in others)
    [*_, done] = shop.asks("Do it", [pack(2)]).custom("call")
    assert (done["state"], done["allowance"]) == ("done", "usual") and len(shop.writes) == 1


def test_an_open_argument_must_have_the_type_that_the_allowance_states(shop):
    allow("edit_order", PACKING | {"order": {"type": "string"}})
    assert shop.asks("Do it", [pack(1)]).approvals

    Allowance.objects.update(arguments=PACKING | {"order": {"type": "integer"}})
    assert not shop.asks("Do it", [pack(2)]).approvals


def test_the_days_limit_holds_within_one_reply(shop):
    allow("edit_order", PACKING, per_day=2)

    assert len(shop.asks("Pack", [pack(n) for n in (1, 2, 3)]).approvals) == 1
    assert shop.asks("Pack", [pack(4)]).approvals and len(shop.writes) == 2


def test_an_allowed_write_does_not_overtake_one_that_waits(shop):
    allow("edit_order", PACKING)

    assert len(shop.asks("Pack", [pack(1, status="lost"), pack(1)]).approvals) == 2


def test_allowed_writes_wait_after_one_has_failed(shop):
    allow("edit_order", PACKING)
    shop.locked = {1}

    asked = shop.asks("Pack", [pack(1), pack(2)])

    assert shop.writes == [] and shop.approves(asked.approvals).text == "Done."
    assert Call.objects.get(pk=asked.approvals[0]).allowance == ""


def test_it_gives_way_to_approvers_to_planted_values_and_for_other_groups(shop):
    allowance = allow("send_letter", {"to": {}})

    def waits(to):
        replies = [("get_order", {"order": 8})], [("send_letter", {"to": to})]
        return bool(shop.asks("Write", *replies).approvals)

    assert waits(PLANTED) and not waits("ida@example.org")
    rule = Rule.objects.create(
        name="two", tools=["send_letter"], everyone=True, approvers=Group.objects.get()
    )
    assert waits("ida@example.org")
    rule.delete()
    Allowance.objects.update(everyone=False)
    allowance.groups.add(Group.objects.create(name="others"))
    assert waits("ida@example.org")


def test_revoking_it_holds_back_the_writes_that_it_passed(shop, backend):
    allow("edit_order", PACKING)

    def answer_once_revoked(hit):
        answer = shop.answer(hit)
        if hit.method != "GET":
            revoked.wait(30)
        return answer

    revoked, backend.respond = Event(), answer_once_revoked
    with ThreadPoolExecutor() as tab:
        tab.submit(shop.asks, "Pack", [pack(1), pack(2)])
        eventually(lambda: shop.writes)
        Allowance.objects.all().delete()
        revoked.set()

    assert len(shop.writes) == 1 and Call.objects.filter(state="withdrawn").count() == 1


def test_a_clients_allowed_write_runs_and_code_still_makes_none(site, shop):
    allow("edit_order", PACKING)
    agent, given = agent_of(site, shop.person), {"store": "north", **pack(1)[1]}

    assert "lamps" in agent.calls("edit_order", **given).text
    assert agent.uses("run_code", code=f"call('edit_order', {given})").failed
    assert len(shop.writes) == 1


def test_a_user_allows_calls_in_one_conversation_after_a_preview(shop, outsider, settings):
    http = shop.person.http
    shop.person.declines(*shop.asks("Pack", [pack(5)]).approvals)
    asked = shop.asks("Pack", [pack(1)])
    body = {"call": asked.approvals[0], "open": ["order"]}

    preview = http.post("/api/allowances/preview/", json=body).json()
    made, again = (http.post("/api/allowances/", json=body).json() for _ in "12")

    assert (preview["passed"], preview["declined"], preview["open"]) == (2, 1, ["order"])
    assert preview["examples"][0]["state"] == "declined" and made == again
    assert not shop.asks("More", [pack(2)], to=asked.conversation).approvals
    assert shop.asks("Elsewhere", [pack(3)]).approvals
    assert outsider.http.post("/api/allowances/", json=body).status_code == 404
    assert outsider.http.delete(f"/api/allowances/{made['id']}/").status_code == 404
    settings.TOOLCRIB_USER_ALLOWANCES = False
    assert shop.asks("More", [pack(4)], to=asked.conversation).approvals
    assert http.post("/api/allowances/", json=body).status_code == 409
    assert http.delete(f"/api/allowances/{made['id']}/").status_code == 204


def test_an_admin_saves_one_only_after_seeing_what_it_would_have_passed(shop):
    shop.person.declines(*shop.asks("Write", [("send_letter", {"to": "ida"})]).approvals)
    root, url = browser_of(add_user(name="root", admin=True)), "/admin/tools/allowance/add/"
    tool = Tool.objects.get(name="send_letter")
    form = {
        "name": "a",
        "tools": tool.pk,
        "everyone": "on",
        "arguments": '{"to": {}}',
        "per_day": 5,
    }

    page = root.post(url, form)

    assert "People declined 1" in page.text and not Allowance.objects.exists()
    seen = {"previewed": page.context["adminform"].form.previewed}
    assert root.post(url, form | seen | {"arguments": '{"to": {}, "text": {}}'}).status_code == 200
    assert root.post(url, form | seen).status_code == 302 and Allowance.objects.exists()


def test_a_file_sets_one_and_an_export_has_it(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entry = {"name": "packing", "tools": ["edit_order"], "arguments": PACKING, "per_day": 9}

    assert "leaves open: order" in apply(allowances=[entry])

    assert "per_day: 9" in run("export")
    assert "argument stat" in refused(allowances=[entry | {"arguments": {"stat": {}}}])
