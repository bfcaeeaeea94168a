from django.contrib import admin

from tests.assistant.admin.helpers import staff_with


def sections(client):
    listed = client.get("/admin/").context["app_list"]
    return {part["name"]: [page["name"] for page in part["models"]] for part in listed}


def test_every_page_has_its_place_in_the_index_and_is_well_declared(root):
    assert list(sections(root)) == ["Tools", "Activity", "People", "Policy"]
    assert admin.site.check(None) == []


def test_staff_see_only_what_they_may_open(db):
    assert sections(staff_with("view_call")) == {"Activity": ["Calls"]}


def test_an_empty_list_says_what_it_is_for_unless_a_search_emptied_it(root):
    assert "require a second approver" in root.get("/admin/tools/rule/").text
    assert "None here yet" not in root.get("/admin/tools/rule/?q=x").text
