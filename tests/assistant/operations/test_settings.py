import runpy
import socket

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.base import SystemCheckError

from assistant.embedded.home import Home
from assistant.site import settings as site_settings
from assistant.site.environment import env
from tests.assistant.embedded.installation import Installation


@pytest.mark.parametrize(
    ("kind", "text"),
    [("int", "ten"), ("int", "-1"), ("int", "1.5"), ("float", "nan"), ("bool", "ture")],
)
def test_a_bad_value_is_refused_by_name(monkeypatch, kind, text):
    monkeypatch.setenv("TOOLCRIB_EXAMPLE", text)

    with pytest.raises(ImproperlyConfigured, match=f"TOOLCRIB_EXAMPLE is '{text}'. Set it to"):
        getattr(env, kind)("TOOLCRIB_EXAMPLE", 1)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [("int", "", 7), ("int", " 5\r", 5), ("float", "1e3", 1000), ("bool", "False", False)],
)
def test_values_are_read_as_people_write_them(monkeypatch, kind, text, value):
    monkeypatch.setenv("TOOLCRIB_EXAMPLE", text)

    assert getattr(env, kind)("TOOLCRIB_EXAMPLE", default=7) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("REDIS_URL", "localhost:6379"),
        ("TOOLCRIB_TIME_ZONE", "Paris"),
        ("TOOLCRIB_OIDC_ISSUER", "id.example.org"),
        ("TOOLCRIB_URL", "https://example.org/chat"),
    ],
)
def test_a_bad_address_or_time_zone_is_refused_by_name(monkeypatch, name, text):
    monkeypatch.setenv(name, text)

    with pytest.raises(ImproperlyConfigured, match=name):
        runpy.run_path(site_settings.__file__)


def test_a_bad_setting_stops_a_command_in_one_line_that_quotes_no_password(tmp_path):
    line = Installation(tmp_path).refusal("prepare", DATABASE_URL="mysql://crib:hunter2@db/crib")

    assert "DATABASE_URL" in line
    assert "hunter2" not in line


def test_a_web_worker_alone_refuses_a_weak_key_too(tmp_path):
    alone = Installation(tmp_path, TOOLCRIB_SECRET_KEY="changeme")

    assert "TOOLCRIB_SECRET_KEY" in alone.refusal("serve", "--port", alone.port)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SECRET_KEY", "changeme"),
        ("TOOLCRIB_MODELS", ["gpt-4"]),
        ("TOOLCRIB_MAX_ROUNDS", 0),
        ("TOOLCRIB_TOKEN_DAYS", 0),
    ],
)
def test_an_unusable_setting_fails_the_checks(settings, name, value):
    setattr(settings, name, value)

    with pytest.raises(SystemCheckError, match=name):
        call_command("check")


def test_the_deployment_checks_are_clean_behind_https(tmp_path):
    done = Installation(tmp_path).run(
        "check", "--deploy", "--fail-level=WARNING", TOOLCRIB_URL="https://chat.example.org"
    )

    assert done.returncode == 0, done.stderr


def test_https_binds_no_subdomain_and_asks_for_no_preloading(monkeypatch, settings, client):
    monkeypatch.setenv("TOOLCRIB_URL", "https://example.org")
    for name, value in runpy.run_path(site_settings.__file__).items():
        if name.startswith("SECURE_HSTS"):
            setattr(settings, name, value)

    assert client.get("/livez", secure=True)["Strict-Transport-Security"] == "max-age=86400"


def test_opened_to_a_network_it_answers_only_to_its_own_names(
    tmp_path, monkeypatch, settings, client
):
    monkeypatch.setattr(socket, "gethostname", lambda: "crib")
    monkeypatch.setenv("TOOLCRIB_HOME", str(tmp_path))
    Home(tmp_path).remember_address(host="0.0.0.0", port=8000)
    settings.ALLOWED_HOSTS = runpy.run_path(site_settings.__file__)["ALLOWED_HOSTS"]

    assert client.get("/livez", headers={"Host": "crib:8000"}).status_code == 200
    refused = client.get("/livez", headers={"Host": "elsewhere.example"})
    assert refused.status_code == 400
    assert "TOOLCRIB_ALLOWED_HOSTS" in refused.text
