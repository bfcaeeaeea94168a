import re
from decimal import Decimal

from django.contrib.auth import get_user
from django.contrib.auth.models import Group, Permission
from django.test import Client
from django.utils.html import strip_tags

from assistant.accounts.tokens import create_token
from assistant.accounts.users import add_user
from assistant.admin.people.users import ADMIN_FLAGS
from assistant.models import SystemPrompt, Turn
from tests.assistant.admin.helpers import act, staff_with, submit
from tests.support.chat import eventually
from tests.support.model import Script
from tests.support.rows import logged_call
from tools.budgets import this_month
from tools.models import Budget, Call, Rule, Spend, Tool, User

USERS = "/admin/tools/user/"
VERBS = ("view", "add", "change", "delete")


def signs_in(page):
    visitor = Client()
    visitor.post(re.search(r"http\S+/accounts/link/[\w-]+/", page.text)[0])
    return get_user(visitor)


def test_an_admin_invites_a_user_and_later_gives_them_a_fresh_link(root):
    sales = Group.objects.get()

    ada = signs_in(root.post(f"{USERS}add/", {"name": "ada", "groups": [sales.pk]}))

    assert (ada.username, ada.groups.get()) == ("ada", sales)
    assert signs_in(root.post(f"{USERS}{ada.pk}/link/")) == ada
    assert signs_in(act(root, USERS, "fresh_links", [ada])) == ada
    assert "already exists" in root.post(f"{USERS}add/", {"name": "ADA"}).text


def test_a_users_page_says_which_tools_they_can_use_and_why(root, shop):
    ada = add_user(name="ada", groups=["sales"])
    ada.tools.add(shop[0])
    url = f"{USERS}{ada.pk}/change/"

    assert re.search("1 through group sales and a direct grant.*?find_order", root.get(url).text)
    Tool.objects.filter(name="place_order").update(enabled=False)
    page = root.get(url).text
    assert "place_order" not in page
    assert "1 more is granted, but disabled" in page
    User.objects.filter(pk=ada.pk).update(tools_enabled=False)
    page = root.get(url).text
    assert "find_order" not in page
    assert "they have turned tools off" in page


def test_a_users_page_shows_their_spending_against_each_budget(root):
    Budget.objects.create(group=Group.objects.get(), cost=Decimal(50))
    Budget.objects.create(user=root.user, tokens=9000)
    Spend.objects.create(user=root.user, month=this_month(), tokens=1200, cost=2)
    Spend.objects.create(group=Group.objects.get(), month=this_month(), tokens=2400, cost=4)

    page = root.get(f"{USERS}{root.user.pk}/change/").text

    assert "1,200 of 9,000 tokens" in page
    assert "$4.00 of $50.00" in page


def test_a_used_up_budget_is_marked_wherever_it_is_shown(root, settings):
    sales, settings.TOOLCRIB_MONTHLY_TOKENS = Group.objects.get(), 1000
    budget = Budget.objects.create(group=sales, tokens=5000, cost=5)
    Spend.objects.create(group=sales, month=this_month(), tokens=4999, cost="4.5")
    budgets, user = "/admin/tools/budget/", f"{USERS}{root.user.pk}/change/"
    pages = [
        budgets,
        f"{budgets}{budget.pk}/change/",
        f"/admin/auth/group/{sales.pk}/change/",
        user,
    ]

    for spent, marked in [((4999, 4), False), ((5000, 4), True), ((1, 5), True), ((1, 1), False)]:
        Spend.objects.update(tokens=spent[0], cost=spent[1])
        assert ["Used up" in root.get(page).text for page in pages] == [marked] * 4

    Spend.objects.create(user=root.user, month=this_month(), tokens=1000, cost=0)
    assert "is used up for root" in root.get(budgets).text and "Used up" in root.get(user).text


def test_deleting_a_user_ends_their_running_turn_and_keeps_its_figures(root, alice, model):
    model.will(Script(text="Well", ending="stall"))
    with alice.starts("A story") as turn:
        turn.listen(until=lambda heard: heard.text)
        root.post(f"{USERS}{alice.user.pk}/delete/", {"post": "yes"})
        eventually(lambda: model.streams_open == 0)

    assert Turn.objects.get().state == "cancelled"
    eventually(lambda: Turn.objects.get().input_tokens)
    assert not User.objects.filter(username="alice").exists()


def test_users_join_and_leave_a_group_whose_page_lists_its_tools(root, shop):
    ada, sales = add_user(name="ada"), Group.objects.get()

    act(root, USERS, "join", [ada], group=sales.pk)
    act(root, USERS, "leave", [root.user], group=sales.pk)

    assert list(sales.user_set.all()) == [ada]
    assert "find_order, place_order" in root.get(f"/admin/auth/group/{sales.pk}/change/").text


def test_deleting_a_user_takes_their_tokens_along_and_leaves_their_calls(root):
    ada = add_user(name="ada")
    logged_call(user=ada)
    create_token(user=ada, name="laptop")

    assert "API tokens: 1" in root.get(f"{USERS}{ada.pk}/delete/").text
    root.post(f"{USERS}{ada.pk}/delete/", {"post": "yes"})

    assert Call.objects.get().who == "(deleted user)"


def test_deleting_a_group_warns_that_its_budget_goes_too(root):
    sales = Budget.objects.create(group=Group.objects.get(), tokens=9000).group

    assert "Budgets: 1" in root.get(f"/admin/auth/group/{sales.pk}/delete/").text


def test_staff_who_manage_people_gain_no_rights_and_become_nobody_else(root):
    clerk = staff_with(
        *(f"{verb}_{model}" for verb in VERBS for model in ("user", "group", "token"))
    )
    ada, everything = add_user(name="ada"), list(Permission.objects.values_list("pk", flat=True))
    admins, sales = Group.objects.create(name="admins"), Group.objects.get(name="sales")
    admins.permissions.set(everything)

    rights = {"is_staff": True, "is_superuser": True, "user_permissions": everything}
    submit(clerk, f"{USERS}{ada.pk}/change/", first_name="Ada", **rights)
    submit(clerk, f"/admin/auth/group/{sales.pk}/change/", permissions=everything)
    refused = [
        clerk.post(f"{USERS}{clerk.user.pk}/change/", {"groups": [admins.pk]}),
        act(clerk, USERS, "join", [clerk.user], group=admins.pk),
        clerk.post(f"{USERS}{root.user.pk}/delete/", {"post": "yes"}),
        act(clerk, USERS, "delete_selected", [root.user], post="yes"),
        clerk.post(f"{USERS}{ada.pk}/link/"),
        clerk.post(f"/admin/auth/group/{admins.pk}/change/", {"name": "staff"}),
        clerk.post("/admin/assistant/token/add/"),
    ]

    assert [response.status_code for response in refused] == [403] * len(refused)
    assert "/accounts/link/" not in act(clerk, USERS, "fresh_links", [ada]).text
    assert clerk.get(USERS, {"password__startswith": "!"}).status_code == 400
    ada.refresh_from_db()
    assert (ada.first_name, ada.is_staff, ada.is_superuser) == ("Ada", False, False)
    assert not (ada.user_permissions.exists() or sales.permissions.exists())


def test_the_system_prompt_is_edited_and_deleting_it_restores_the_default(root):
    url = root.get("/admin/assistant/systemprompt/").url
    assert "You are a helpful assistant" in root.get(url).text

    submit(root, url, text="Be brief.\nBe kind.")
    assert SystemPrompt.objects.get().text == "Be brief.\nBe kind."

    root.post(url.replace("change", "delete"), {"post": "yes"})
    assert not SystemPrompt.objects.exists()


def test_a_blank_prompt_and_a_budget_without_a_limit_are_refused(root):
    prompt = submit(root, root.get("/admin/assistant/systemprompt/").url, text=" \n ")
    budget = submit(root, "/admin/tools/budget/add/", user=root.user.pk)

    assert "Write a prompt" in prompt.text
    assert "Give a limit" in budget.text
    assert not (SystemPrompt.objects.exists() or Budget.objects.exists())
    assert submit(root, "/admin/tools/budget/add/", user=root.user.pk, tokens=0).url


def test_deleting_a_group_mentions_its_members_and_grants(root, shop):
    page = root.get(f"/admin/auth/group/{Group.objects.get().pk}/delete/").text

    assert "Memberships (the people stay): 1" in page
    assert "Grants of tools (the tools stay): 2" in page


def test_a_group_that_approves_for_a_rule_is_not_deleted(root):
    sales = Rule.objects.create(name="four-eyes", approvers=Group.objects.get()).approvers

    page = root.post(f"/admin/auth/group/{sales.pk}/delete/", {"post": "yes"})

    assert "The rule four-eyes, whose approvers are" in page.text
    assert Group.objects.exists()


def test_the_last_superuser_stays_one(root):
    url = f"{USERS}{root.user.pk}/"

    refusals = [
        *(submit(root, f"{url}change/", **{flag: False}) for flag in ADMIN_FLAGS),
        root.post(f"{url}delete/", {"post": "yes"}),
        act(root, USERS, "delete_selected", [root.user, add_user(name="b", admin=True)], post="1"),
    ]

    assert all("must stay a superuser" in page.text for page in refusals)
    assert User.objects.filter(**ADMIN_FLAGS).count() == 2
    assert submit(root, f"{url}change/", is_superuser=False).status_code == 302


def test_a_deactivated_user_is_offered_no_link(root):
    ada = User.objects.create(username="ada", is_active=False)

    assert "Fresh sign-in link" in root.get(f"{USERS}{root.user.pk}/change/").text
    assert "Fresh sign-in link" not in root.get(f"{USERS}{ada.pk}/change/").text
    assert "No link. This account is deactivated" in root.post(f"{USERS}{ada.pk}/link/").text


def test_tool_names_on_a_users_page_stand_apart(root, shop):
    page = strip_tags(root.get(f"{USERS}{root.user.pk}/change/").text)

    assert "find_order, place_order" in page


def test_a_stale_form_undoes_nothing_and_a_repeated_one_is_no_error(root):
    ada = add_user(name="ada")
    url = f"{USERS}{ada.pk}/change/"
    version = re.search(r'name="_version" value="(\w+)"', root.get(url).text)[1]

    for _ in range(2):
        assert submit(root, url, is_active=False, _version=version).status_code == 302
    stale = submit(root, url, is_active=True, first_name="Ada", _version=version)

    assert "changed after you opened the page" in stale.text
    ada.refresh_from_db()
    assert (ada.is_active, ada.first_name) == (False, "")
