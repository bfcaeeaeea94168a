"""A right that is given takes effect, and only a superuser gives one."""

import re
from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import Group, Permission
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from assistant.accounts.users import add_user
from tests.assistant.admin.helpers import act, browser_of, staff_with, submit
from tools.models import User

USERS, CALLS = "/admin/tools/user/", "/admin/tools/call/"


def ids(*codenames):
    return list(Permission.objects.filter(codename__in=codenames).values_list("pk", flat=True))


def give(root, group, *codenames):
    url = f"/admin/auth/group/{Group.objects.get(name=group).pk}/change/"
    assert submit(root, url, permissions=ids(*codenames)).status_code == 302


def test_a_groups_rights_hold_for_as_long_as_someone_is_in_it(root):
    ada = browser_of(add_user(name="ada", groups=["audit"]))
    assert ada.get(CALLS).status_code == 302

    give(root, "audit", "view_call")

    assert [ada.get(url).status_code for url in (CALLS, USERS)] == [200, 403]
    assert ada.get("/admin/login/").url == "/admin/"
    assert ada.get("/api/me/").json()["is_staff"] and 'href="/admin/"' in ada.get("/").text
    assert "Yes, through group audit." in root.get(f"{USERS}{ada.user.pk}/change/").text
    assert list(root.get(USERS, {"staff": "yes"}).context["cl"].result_list) == [
        ada.user,
        root.user,
    ]

    ada.user.groups.clear()
    assert ada.get(CALLS).status_code == 302 and not ada.get("/api/me/").json()["is_staff"]


def test_a_users_first_right_makes_them_staff_until_that_is_unticked(root):
    for name, right in {"user_permissions": ids("view_call"), "is_superuser": True}.items():
        user = browser_of(add_user(name=name))
        url = f"{USERS}{user.user.pk}/change/"

        submit(root, url, **{name: right})
        assert user.get(CALLS).status_code == 200

        submit(root, url, is_staff=False)
        submit(root, url, first_name="Ada")
        assert user.get(CALLS).status_code == 302


def test_only_a_superuser_changes_who_is_in_a_group_with_rights(root):
    clerk, ada = staff_with("add_user", "change_user"), add_user(name="ada")
    auditor = add_user(name="auditor", groups=["audit"])
    audit = auditor.groups.get()
    give(root, "audit", "view_call")

    clerk.post(f"{USERS}add/", {"name": "eve", "groups": [audit.pk]})
    act(clerk, USERS, "join", [ada], group=audit.pk)
    assert "takes a superuser" in submit(clerk, f"{USERS}{ada.pk}/change/", groups=[audit.pk]).text
    assert clerk.post(f"{USERS}{auditor.pk}/change/", {"username": "x"}).status_code == 403

    assert list(audit.user_set.all()) == [auditor]
    act(root, USERS, "join", [ada], group=audit.pk)
    assert audit.user_set.count() == 2


def test_every_right_that_the_code_checks_can_be_picked_and_useless_ones_cannot(root):
    source = "".join(
        path.read_text()
        for folder in ("assistant", "selection", "tools", "templates")
        for path in (Path(__file__).parents[3] / folder).rglob("*")
        if path.suffix in (".py", ".html")
    )
    named = set(
        re.findall(r"(?:assistant|auth|selection|tools)\.((?:view|add|change|delete)_\w+)", source)
    )
    checked = set(Permission.objects.filter(codename__in=named).values_list("codename", flat=True))
    pages = {"/admin/auth/group/add/": "permissions"}
    pages[f"{USERS}{root.user.pk}/change/"] = "user_permissions"

    for url, field in pages.items():
        rights = root.get(url).context["adminform"].form.fields[field].queryset
        offered = {right.codename for right in rights}
        assert offered >= checked >= {"view_message", "add_example", "change_tool"}
        assert not offered & {"add_call", "change_call", "add_token", "view_conversation"}


def test_the_rights_for_reported_messages_open_the_report(root):
    ada = browser_of(add_user(name="ada", groups=["curators"]))

    give(root, "curators", "view_message", "add_example")

    assert ada.get("/admin/selection/selectionreport/").context["reports"] is not None


def test_the_upgrade_lets_nobody_new_in_and_takes_no_right_from_staff(db):
    ada = add_user(name="ada", groups=["sales", "sales staff"])
    bob = add_user(name="bob", groups=["sales", "audit"])
    User.objects.filter(pk=bob.pk).update(is_staff=True)
    Group.objects.get(name="sales").permissions.set(ids("view_call", "view_tool"))
    Group.objects.get(name="audit").permissions.set(ids("view_user"))
    names = [name for _, name in MigrationLoader(connection).disk_migrations]
    (name,) = [name for name in names if name.endswith("_group_rights")]

    import_module(f"assistant.migrations.{name}").split_mixed_groups(apps, None)

    assert list(User.staff()) == [bob] and not ada.get_all_permissions()
    assert bob.get_all_permissions() == {"tools.view_call", "tools.view_tool", "tools.view_user"}
    assert {group.name for group in bob.groups.all()} == {"sales", "audit", "sales staff 2"}
