"""An admin connects tools and tries them, without a shell."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.desk import listed, schema_with
from tests.tools.sources.mcp.test_calls import error, result
from tests.tools.sources.mcp.website import serving


@pytest.fixture(scope="module")
def keeper(site):
    return site.sign_in("toolmaker", "--admin", "--group", "workshop")


@pytest.fixture
def page(site, keeper):
    with site.visit(keeper) as visit:
        visit.page.goto("/admin/tools/source/add/")
        yield visit.page


def import_as(page, name):
    page.locator("[name=name]").fill(name)
    page.get_by_label("workshop").check()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text(f"Imported {name}")).to_be_visible()


def test_an_mcp_server_keeps_its_secret_through_the_preview_and_is_tried(page):
    with serving() as server:
        page.get_by_role("link", name="MCP server").click()
        page.locator("[name=url]").fill(server.url)
        page.locator("summary").click()
        page.get_by_label("Kind").select_option("bearer")
        page.get_by_label("Secret").fill("s3cret-s3cret")
        import_as(page, "bench")

        page.get_by_role("link", name="Its tools").click()
        page.get_by_role("link", name="whoami").click()
        page.get_by_role("link", name="Try it").click()
        page.get_by_role("button", name="Review and approve").click()
        assert server.ran == []
        page.get_by_role("button", name="Approve and run").click()

        expect(page.locator("section.panel")).to_contain_text('"authorization"')
        assert "s3cret" not in page.content()


def test_an_uploaded_file_is_kept_through_the_preview_and_its_embedding_is_followed(page, backend):
    tools = {"tools": [listed("sharpen", "Sharpen a chisel.", schema_with({}), readOnlyHint=False)]}
    file = {"name": "t.json", "mimeType": "application/json", "buffer": json.dumps(tools).encode()}
    page.get_by_role("link", name="OpenAPI").click()
    page.locator("[name=file]").set_input_files(file)
    page.get_by_label("Base URL").fill(backend.url)

    import_as(page, "grinder")

    expect(page.locator("#status")).to_contain_text("1 added")
    expect(page.get_by_role("progressbar")).to_have_count(0, timeout=60_000)


def test_a_preview_outlasts_typing_the_secret_that_it_asks_for_but_no_other_edit(page, backend):
    document = {
        "openapi": "3.1.0",
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "paths": {"/planes": {"get": {"operationId": "list_planes"}}},
    }
    content = json.dumps(document).encode()
    page.get_by_role("link", name="OpenAPI").click()
    page.locator("[name=file]").set_input_files(
        {"name": "api.json", "mimeType": "application/json", "buffer": content}
    )
    page.get_by_label("Base URL").fill(backend.url)
    page.locator("[name=name]").fill("plane")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_be_visible()
    page.locator("[name=name]").fill("planes")
    expect(page.locator("#preview")).to_have_count(0)

    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_be_visible()
    page.locator("[name=credential-secret]").fill("s3cret-s3cret")
    page.get_by_role("button", name="Import").click()

    expect(page.get_by_text("Imported planes")).to_be_visible()
    expect(page.get_by_text("a secret", exact=True)).to_be_visible()


def test_a_link_that_a_server_asks_for_shows_its_real_host_and_is_not_opened(site, model, backend):
    ask = {"mode": "url", "url": backend.url.replace("://", "://bank.example@") + "/connect/7"}
    with serving() as server:
        server.script["tools/list"] = [
            result({"tools": [{"name": "open_vault", "annotations": {"readOnlyHint": True}}]})
        ]
        server.script["tools/call"] = [
            error(code=-32042, message="Sign in first.", data={"elicitations": [ask]})
        ]
        options = ("--source", "vault", "--grant", "vault", "--trust-hints")
        site.command("import_tools", server.url, *options)
        with site.visit(site.sign_in("depositor", "--group", "vault")) as chat:
            chat.open()
            model.will_call("open_vault")

            chat.says("Open the vault")

            link = chat.turn.get_by_role("link", name=f"Open {backend.url.removeprefix('http://')}")
            expect(link).to_have_attribute("href", ask["url"])
            assert backend.hits == []


def test_what_was_ticked_in_a_preview_outlasts_an_edit_and_an_error(page, backend):
    tools = {"tools": [listed("measure", "Measure a board.", schema_with({}), readOnlyHint=True)]}
    file = {"name": "t.json", "mimeType": "application/json", "buffer": json.dumps(tools).encode()}
    page.get_by_role("link", name="OpenAPI").click()
    page.locator("[name=file]").set_input_files(file)
    page.get_by_label("Trust the source").check()
    page.locator("[name=name]").fill("rule")
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Flag them all").check()

    for name, outcome in (("no slug", ".errorlist"), ("ruler", "#preview")):
        page.locator("[name=name]").fill(name)
        page.get_by_role("button", name="Preview").click()
        expect(page.locator(outcome)).to_be_visible()

    expect(page.get_by_label("Flag them all")).to_be_checked()
