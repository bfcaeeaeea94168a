"""Edits each field of each admin form, then opens every page that the admin links to.

Models and forms are discovered, so a new one needs only a row in `one_of_everything`.
"""

import html
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group, Permission
from django.urls import NoReverseMatch, resolve, reverse

from assistant.accounts.users import add_user
from assistant.models import ConnectedModel, Destination, RoutinePolicy, SystemPrompt
from assistant.routines import editing
from selection.models import Example, Profile
from tests.assistant.admin.helpers import browser_of, filled_in, forms_on, staff_with
from tests.tools.sources.helpers import imported
from tools.importing.python_tools import register_python_tools
from tools.models import Allowance, Assistant, Budget, Rule, Source, Tool

# Each field is given every value here. Its form may refuse any of them, but must not fail.
AWKWARD = ["", "a\0b", "<b>é 日本</b> %s {x}"]
NUMBERS = ["9" * 30, "-1", "0.25", "150"]
BY_NAME = {"email": ["edited@example.org"], "time_zone": ["Asia/Tokyo"]}
JSON = ["null", "[1]", r'["\u0000"]', '["edited"]', '{"type": "object"}']


@pytest.fixture
def one_of_everything(alice, model, backend):
    model.will_call("find_invoices", client="Acme")
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    alice.says("Chase the invoice", files=[("a.txt", b"Invoice 12")])
    register_python_tools()
    paths = {"/crates": {"get": {"operationId": "list_crates", "summary": "List crates."}}}
    imported({"openapi": "3.0.3", "paths": paths}, "depot", base_url=backend.url)
    Source.objects.create(name="remote", kind="mcp", url=f"{backend.url}/mcp")
    Source.objects.create(name="program", kind="mcp", config={"command": "true", "args": []})
    invoices = Tool.objects.get(name="find_invoices")
    Example.objects.create(tool=invoices, text="Who owes us?")
    Profile.objects.create(tool=invoices, use=3, requests=["Is it paid?"])
    desk = Group.objects.get(name="desk")
    Budget.objects.create(group=desk, tokens=10**6)
    SystemPrompt.objects.create()
    editing.create(alice.user, {"name": "Report", "text": "Report", "schedule": "0 9 * * 1"})
    Allowance.objects.create(name="usual", everyone=True).tools.add(invoices)
    RoutinePolicy.objects.create()
    Destination.objects.create(name="desk", address=f"mmost://127.0.0.1:{backend.server_port}/t")
    ConnectedModel.objects.create(name="fast", wire="openai-chat", model="m", base_url=model.url)
    Rule.objects.create(name="four-eyes", tools=["send_mail"], approvers=desk).groups.add(desk)
    Assistant.objects.create(name="helpdesk", tools=["source:desk"], everyone=True)


def address(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def models_with_rows():
    """The admin's models, but for those that only give a report its place in the index."""
    for model in list(admin.site._registry):
        try:
            address(model, "change", 1)
        except NoReverseMatch:
            continue
        if not model._meta.proxy:
            yield model


def values_for(field, service):
    """What to type into a field, ending with values that are likely to be saved."""
    match field.field:
        case forms.BooleanField():
            return [not field.value()]
        case forms.ChoiceField(choices=choices):
            return ["9" * 30, "", *[str(value) for value, _ in choices][-3:]]
        case forms.JSONField():
            return [*AWKWARD, *JSON]
        case forms.IntegerField():
            return [*AWKWARD, *NUMBERS]
    return [*AWKWARD, *BY_NAME.get(field.name, ["edited", f"{service}/edited"])]


def edit_each_field(client, url, faults, *, service):
    """Returns how many edits were saved. Each one stays, under those that follow."""
    saved, page = 0, client.get(url)
    assert 'name="_version"' in page.text, f"A stale copy of {url} would undo others' edits."
    for field in [field for form in forms_on(page) for field in form.visible_fields()]:
        for value in values_for(field, service):
            response = client.post(url, filled_in(page, **{field.html_name: value}))
            if response.status_code == 302:
                saved, page = saved + 1, client.get(url)
            elif response.status_code != 200:
                faults.append(f"{url} with {field.html_name}={value!r}: {cause(response)}")
    return saved


def cause(response):
    return repr(response.exc_info[1]) if response.exc_info else response.status_code


def open_every_page(client, first, faults):
    """Follow links, taking each page once for each filter that it offers. Returns the pages."""
    waiting, seen = list(first), set()
    while waiting:
        url = waiting.pop()
        parts = urlsplit(url)
        filters = frozenset(name for name, _ in parse_qsl(parts.query))
        page = (parts.path, filters)
        if page in seen or len(filters) > 1 or not parts.path.startswith("/admin/"):
            continue
        seen.add(page)
        response = client.get(url, follow=True)
        if response.status_code != 200:
            faults.append(f"{url}: {cause(response)}")
        elif not response.streaming:
            links = re.findall(r'<a [^>]*href="([^"#]+)"', response.text)
            waiting += [urljoin(url, html.unescape(link)) for link in links]
    return {resolve(path).url_name for path, _ in seen}


def test_every_page_opens_after_every_field_is_edited(one_of_everything, backend):
    root = browser_of(add_user(name="root", admin=True))
    empty = [model.__name__ for model in models_with_rows() if not model.objects.exists()]
    assert not empty, f"Add a row of each of {empty} to `one_of_everything`."
    root.raise_request_exception, pages, faults = False, ["/admin/"], []

    for model in models_with_rows():
        rows = [row for row in model.objects.all() if row != root.user]
        if model is Tool:  # A source's tools share one form.
            rows = {tool.source_id: tool for tool in rows}.values()
        for url in (address(model, "change", row.pk) for row in rows):
            pages.append(url)
            if root.get(url).context["has_change_permission"]:
                saved = edit_each_field(root, url, faults, service=backend.url)
                assert saved, f"No edit of {url} was saved."

    opened = open_every_page(root, pages, faults)

    assert not faults, "\n".join(faults)
    assert opened >= {"tools_tool_history", "tools_user_delete"}


def test_staff_with_one_right_are_offered_no_link_that_they_cannot_open(one_of_everything):
    clerk, faults = staff_with(), []
    for model in admin.site._registry:
        right = f"view_{model._meta.model_name}"
        clerk.user.user_permissions.set(Permission.objects.filter(codename=right))
        open_every_page(clerk, ["/admin/"], faults)
    assert not faults, "\n".join(faults)
