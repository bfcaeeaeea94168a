import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from assistant.models import SignInLink, Token
from assistant.operations.preparation import set_up
from tools.models import User

pytestmark = pytest.mark.django_db
PASSWORD = "a long walk by the river"
NEW_PASSWORD = {"new_password1": PASSWORD, "new_password2": PASSWORD}


@pytest.fixture(autouse=True)
def quick_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def link_in(text):
    return re.search(r"http\S+", text)[0]


def signed_in(client):
    return "_auth_user_id" in client.session


def sign_in(name, password):
    client = Client()
    client.post("/accounts/login/", {"login": name, "password": password})
    return signed_in(client)


def test_add_user_joins_only_the_named_groups_and_ends_with_a_token():
    secret = call_command("add_user", "ada", "--group", "sales", "--group", "it").split()[-1]

    ada = User.objects.get(tokens__digest=Token.digest_of(secret))
    assert sorted(group.name for group in ada.groups.all()) == ["it", "sales"]
    assert not (ada.is_staff or ada.is_superuser or ada.has_usable_password())


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["ADA"], "already exists"), (["a b"], "valid username"), (["bo", "--group="], "group")],
)
def test_add_user_names_what_is_wrong_and_adds_nobody(words, cause):
    call_command("add_user", "ada")

    with pytest.raises(CommandError, match=cause):
        call_command("add_user", *words)
    assert User.objects.count() == 1


def test_a_link_survives_a_preview_and_then_works_once(client):
    link = link_in(call_command("add_user", "ada"))

    assert client.get(link).status_code == 200
    assert not signed_in(client)
    client.post(link)
    assert signed_in(client)
    assert Client().post(link).status_code == 404


def test_a_fresh_link_ends_the_old_one_and_replaces_a_forgotten_password(client):
    old = link_in(call_command("add_user", "ada"))
    fresh = link_in(call_command("sign_in_link", "ada"))

    assert client.post(old).status_code == 404
    assert "too short" in client.post(fresh, dict.fromkeys(NEW_PASSWORD, "abc")).text
    client.post(fresh, NEW_PASSWORD)
    assert sign_in("ada", PASSWORD)


def test_a_link_expires(client):
    link = link_in(call_command("add_user", "ada"))
    SignInLink.objects.update(expires=timezone.now() - timedelta(seconds=1))

    assert client.post(link).status_code == 404


@pytest.fixture
def without_redis(servers):
    servers.redis.stop()
    yield
    servers.redis.start()


def test_guessing_is_throttled_even_while_redis_is_down(without_redis):
    User.objects.create_user("ada", password=PASSWORD)
    assert sign_in("ada", PASSWORD)

    assert not any(sign_in("ada", f"guess {n}") for n in range(5))
    assert not sign_in("ada", PASSWORD)


def test_nobody_signs_up_and_the_admin_has_no_form_of_its_own(client):
    assert client.get("/accounts/signup/").status_code == 404
    assert client.post("/admin/login/").url.startswith("/accounts/login/")


def test_each_start_prints_a_link_until_the_first_admin_has_signed_in(client):
    set_up()
    client.post(link_in(set_up()))

    admin = User.objects.get()
    assert admin.is_superuser
    assert admin.groups.get().name == "starter"
    assert set_up() == ""


def test_no_link_is_printed_once_another_superuser_has_signed_in(client):
    set_up()
    client.post(link_in(call_command("add_user", "grace", "--admin")))

    assert set_up() == ""


def test_the_page_of_a_link_passes_its_address_to_nobody(client):
    page = client.get(link_in(call_command("add_user", "ada")))

    assert page["Referrer-Policy"] == "strict-origin"


def test_a_link_whose_answer_was_lost_works_again_in_that_browser_alone(client):
    link = link_in(call_command("add_user", "ada"))
    client.get(link)
    second_click, stranger = Client(), Client()
    second_click.cookies["csrftoken"] = client.cookies["csrftoken"].value
    stranger.get(link)

    client.post(link, NEW_PASSWORD)
    second_click.post(link, NEW_PASSWORD)

    assert [each.get("/api/me/").status_code for each in (client, second_click)] == [200, 200]
    assert stranger.post(link).status_code == 404
