"""Signing in and inviting, with the double clicks and reloads that people make."""

import re

import httpx
import pytest
from playwright.sync_api import expect

PASSWORD = "a long walk by the river"


@pytest.fixture(scope="module")
def keeper(site):
    return site.sign_in("keeper", "--admin")


@pytest.fixture
def admin(site, keeper):
    with site.visit(keeper) as chat:
        yield chat.page


def click_twice(page, name):
    """The second click comes while the first is still unanswered, and no second request may."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).evaluate(
            "button => { button.click(); setTimeout(() => button.click(), 1); }"
        )
    assert len(sent) == 1


def works(link):
    return httpx.get(link, trust_env=False).is_success


def test_a_double_click_on_a_links_page_signs_in(site):
    link = re.search(r"http\S+", site.command("add_user", "hasty"))[0]
    with site.visit() as chat:
        chat.page.goto(link)
        for box in chat.page.locator("[type=password]").all():
            box.fill(PASSWORD)

        click_twice(chat.page, "Sign in")

        expect(chat.box).to_be_visible()
        chat.page.goto(link)
        expect(chat.page.get_by_text("You are signed in as hasty")).to_be_visible()


def test_a_new_users_link_outlasts_a_double_click_and_a_reload(admin):
    admin.goto("/admin/tools/user/add/")
    admin.get_by_label("Username").fill("newcomer")

    click_twice(admin, "Add and make a sign-in link")
    link = admin.locator(".secret").inner_text()
    admin.reload()

    expect(admin.locator(".secret")).to_have_text(link)
    assert works(link)


def test_a_reload_keeps_a_fresh_link_and_asking_again_replaces_it(admin):
    admin.goto("/admin/tools/user/?q=keeper")
    admin.locator("#result_list").get_by_role("link", name="keeper").click()

    click_twice(admin, "Fresh sign-in link")
    link = admin.locator(".secret").inner_text()
    admin.reload()

    expect(admin.locator(".secret")).to_have_text(link)
    assert works(link)
    admin.locator(".panel").get_by_role("link", name="keeper").click()
    admin.get_by_role("button", name="Fresh sign-in link").click()
    expect(admin.locator(".secret")).not_to_have_text(link)
    assert not works(link)


def test_a_double_click_and_a_reload_make_one_token(admin):
    admin.goto("/accounts/tokens/")
    admin.get_by_label("What is it for?").fill("laptop")

    click_twice(admin, "Create token")
    secret = admin.locator(".note code").inner_text()
    admin.reload()

    expect(admin.locator(".note code")).to_have_text(secret)
    expect(admin.get_by_role("button", name="Revoke laptop")).to_have_count(1)


def test_a_users_page_left_open_does_not_reactivate_them(site, admin):
    site.command("add_user", "leaver")
    admin.goto("/admin/tools/user/?q=leaver")
    admin.locator("#result_list").get_by_role("link", name="leaver").click()
    stale = admin.context.new_page()
    stale.goto(admin.url)
    admin.get_by_label("Active").uncheck()
    click_twice(admin, "Save")

    stale.get_by_label("First name").fill("Lee")
    stale.get_by_role("button", name="Save", exact=True).click()

    expect(stale.get_by_text("changed after you opened the page")).to_be_visible()
    stale.goto(stale.url)
    expect(stale.get_by_label("Active")).not_to_be_checked()
