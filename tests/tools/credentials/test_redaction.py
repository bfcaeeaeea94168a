import pytest

from tools.credentials.auth import Auth, secrets_among

UUID = "7d1f6c52-90ab-4c1e-8f27-3b6a5d0e9c44"


def redacted(text, pairs):
    return Auth(secrets=tuple(secrets_among(pairs))).redact(text)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Max-Tokens", "1000"),
        ("SESSION_MINUTES", "1440"),
        ("X-Author", "alice"),
        ("KEYWORDS", "invoice"),
        ("JIRA_PROJECT_KEY", "SHOP"),
        ("AUTH_MODE", "session"),
        ("AUTH_URL", "https://login.example"),
        ("X-Tenant-Id", UUID),
    ],
)
def test_a_setting_stays_in_results(name, value):
    text = f'{{"total": 210004, "setting": "{value}"}}'

    assert redacted(text, {name: value}) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Api-Key", "123456"),
        ("APIKEY", "hunter2"),
        ("PGPASSWORD", "sesame"),
        ("TOKEN_FOR_STAGING", "abc-123"),
        ("accessTokens", "abc,def"),
        ("WEBHOOK_URL", "https://hooks.example/a1"),
        ("DATABASE_URL", "postgres://me:sesame@db/shop"),
        ("X-Anything", UUID),
        ("TOKEN_FOR_TEAM", UUID),
    ],
)
def test_a_secret_is_hidden_wherever_it_is_echoed(name, value):
    echoes = ['"{}"', "key%3D{}%26", r"key:\n{}.", r"key\u003d{}"]

    for echo in echoes:
        assert redacted(echo.format(value), {name: value}) == echo.format("[redacted]")


def test_a_pin_or_a_word_is_not_cut_out_of_other_values():
    auth = Auth(secrets=("1000", "admin", "s3cr3t"))

    assert auth.redact("210004 0.1000 1000.5 administer") == "210004 0.1000 1000.5 administer"
    assert auth.redact("1000 admin xs3cr3tx") == "[redacted] [redacted] x[redacted]x"
