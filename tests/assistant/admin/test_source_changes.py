"""A source's page shows what imports changed, and its settings do what they say at once."""

from tests.assistant.admin.helpers import staff_with, submit
from tests.support.desk import listed
from tests.tools.sources.helpers import imported
from tests.tools.sources.test_openapi import api
from tools.importing.endpoints import add_endpoint
from tools.models import Source, SourceChange, Tool
from tools.registry import editing


def page_of(name):
    return f"/admin/tools/source/{Source.objects.get(name=name).pk}/change/"


def test_diffs_are_on_the_sources_page_and_notes_outlast_later_imports(root, shop):
    for description in ("Finds one order.", "Finds one order."):
        imported({"tools": [listed("find_order", description)]}, "shop", trust_hints=True)

    page = root.get(page_of("shop")).text
    assert 'class="added">Finds one order.' in page and "needs approval again" in page

    imported({"tools": [listed("find_order", "Finds any order.")]}, "shop")
    earlier = (
        f"{page_of('shop').removesuffix('change/')}changes/{SourceChange.objects.all()[1].pk}/"
    )
    assert earlier in root.get(page_of("shop")).text
    assert "needs approval again" in root.get(earlier).text
    assert staff_with("view_source").get(earlier).status_code == 403


def test_withdrawn_trust_gates_reads_at_once_except_those_that_an_admin_marked(root, shop):
    editing.override(Tool.objects.filter(name="place_order"), by=None, read_only=True)

    submit(root, page_of("shop"), trust_hints=False)

    assert [tool.name for tool in Tool.objects.filter(read_only=True)] == ["place_order"]


def test_a_filter_narrows_an_uploaded_source_and_says_what_needs_the_file(root, backend):
    pets = {"get": {"tags": ["Pet Shop"]}, "post": {"tags": ["Pet Shop"]}}
    imported(api({"/pets": pets, "/bills": {"get": {"tags": ["Money"]}}}), base_url=backend.url)

    saved = submit(root, page_of("desk"), tags="pet shop", methods="GET")

    assert [tool.name for tool in Tool.objects.filter(enabled=True)] == ["get_pets"]
    assert "Import the file again to add tools" in root.get(saved.url).text


def test_the_history_of_a_moved_tool_names_the_hosts(root):
    hook = {"description": "", "method": "GET", "input_schema": {"type": "object"}}
    tool, _ = (add_endpoint(name=name, url=f"https://a.invalid/{name}", **hook) for name in "xy")

    submit(root, f"/admin/tools/tool/{tool.pk}/change/", url="https://b.invalid/x")

    history = root.get(f"/admin/tools/tool/{tool.pk}/history/").text
    assert "(https://a.invalid)" in history and "(https://b.invalid)" in history
