import csv
import io

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from assistant.accounts.users import add_user
from tests.support.rows import logged_call
from tools.calls import log

LIST = "/admin/tools/call/"


def exported(client, **filters):
    async def read(response):
        return b"".join([chunk async for chunk in response])

    text = async_to_sync(read)(client.get(f"{LIST}export/", filters)).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_log_says_who_ran_what_who_approved_it_and_what_it_cost(root, shop):
    call = logged_call(
        user=add_user(name="ada"),
        tool=shop[1],
        name="place_order",
        written='{"customer": "Acme"}',
        arguments={"customer": "<i>Acme Ltd</i>"},
        state="done",
        result="<script>",
        edited=True,
        decided_at=timezone.now(),
        price="0.25",
    )

    for page in (root.get(LIST).text, root.get(f"{LIST}{call.pk}/change/").text):
        assert all(t in page for t in ("Edited and approved by ada", "&lt;i&gt;Acme Ltd", "$0.25"))
        assert "<script>" not in page


@pytest.mark.parametrize("indexed", [False, True])
def test_search_finds_words_phrases_users_tools_and_ids(root, shop, indexed):
    ada = add_user(name="ada")
    mine = logged_call(user=root.user, tool=shop[0], written='{"to": "Ada (C++)"}')
    hers = logged_call(user=ada, name="gone", result="Paid in full")
    refused = logged_call(user=root.user, name="find_order", state="invalid")
    logged_call(user=root.user, state="running")
    if indexed:
        assert (log.index_calls(), log.index_calls()) == (3, 0)

    for text, expected in {
        "tool:find_order": {mine, refused},
        "ada": {mine, hers},
        "(c++": {mine},
        "user:ada": {hers},
        "user:nobody": set(),
        "tool:find_order ada": {mine},
        "tool:gone": {hers},
        '"in full"': {hers},
        '"full in"': set(),
        str(hers.workspace_id): {hers},
    }.items():
        assert set(root.get(LIST, {"q": text}).context["cl"].result_list) == expected, text


def test_not_even_a_superuser_edits_the_log(root):
    call = logged_call(user=root.user)

    for url in ("add/", f"{call.pk}/change/", f"{call.pk}/delete/"):
        assert root.post(LIST + url, {"post": "yes"}).status_code == 403


@pytest.mark.django_db(transaction=True)
def test_the_export_holds_each_matching_call_once_and_no_formula(root, monkeypatch):
    monkeypatch.setattr(log, "BATCH", 2)
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "  =1"]
    plain = ['Zoë said "a, b"\r\nand left']
    now = timezone.now()
    for text in formulas + plain:
        logged_call(user=root.user, created=now, state="done", result=text)
    logged_call(user=root.user, state="failed")

    rows = exported(root, state__exact="done")

    assert sorted(row["result"] for row in rows) == sorted([f"'{f}" for f in formulas] + plain)
