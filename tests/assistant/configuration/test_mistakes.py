"""A mistake is reported with its place, changes nothing, and never shows a secret."""

import json

import pytest
import yaml
from django.contrib.auth.models import Group
from hypothesis import given
from hypothesis import strategies as st

from assistant.configuration.writing import to_yaml
from tests.assistant.configuration.helpers import apply, refused
from tests.support.desk import DESK
from tests.tools.sources.helpers import imported
from tools.models import Assistant
from tools.sources.http.yaml_text import parse_yaml

MODEL = "models:\n- {name: m, wire: openai-chat, model: m, base_url: 'http://127.0.0.1:9', %s}"
RULE = "rules:\n- name: r\n  approvers: desk\n  %s"
SOURCE = "sources:\n- name: desk\n  kind: http\n  url: http://127.0.0.1:9\n  %s"
SECRET = "sk-live-0123456789abcdefghij"


@pytest.mark.parametrize(
    ("text", "report"),
    [
        (RULE % "group: [desk]", ":5: rules[0].group: Unknown key. Did you mean groups?"),
        (RULE % "groups: [dekk]", ":5: rules[0].groups[0]: There is no group dekk. Did you"),
        (RULE % "groups:", ":5: rules[0].groups: Give a value"),
        (RULE % "groups: desk", ":5: rules[0].groups: Give a list"),
        (RULE % "approvers: x", ":5: rules[0].approvers: This key is on line 4 too"),
        (RULE % "tools: [send_mial]", ":5: rules[0].tools: There is no tool called “send_mial”"),
        (RULE % "arguments: {to: {enums: [a]}}", ":5: rules[0].arguments: For to, “enums”"),
        (RULE % "tools: []\n- name: r", ":6: rules[1]: An earlier entry is for r too"),
        (RULE % "\ttools: []", "invalid YAML on line 5"),
        ("rules:\n\t- name: r", "Indent with spaces, not tabs"),
        ("budgets:\n- {group: dekk, cost: 5}", ":3: budgets[0].group: There is no group"),
        ("budgets:\n- {user: kim, cost: 5}", ":3: budgets[0].user: There is no user"),
        ("budgets:\n- {group: desk, tokens: -1}", ":3: budgets[0].tokens: Ensure"),
        ("assistants:\n- {name: a, title: 1.10}", ":3: assistants[0].title: Give text"),
        ("assistants:\n- {name: a, enabled: no}", ":3: assistants[0].enabled: Give true or false"),
        ("assistants:\n- {name: a, model: nil}", ":3: assistants[0].model: There is no model"),
        ('assistants:\n- {name: a, prompt: "\\0"}', ":3: assistants[0]: A value here"),
        (MODEL % "api_key_env: UNSET_KEY", ":3: models[0].api_key_env: UNSET_KEY is not set"),
        (MODEL % f"api_key_env: {SECRET}", "models[0].api_key_env: This variable is not set"),
        (MODEL % f"api_key: {SECRET}", "Did you mean api_key_env?"),
        (SOURCE % f"document_url: http://127.0.0.1:9?key={SECRET}", ":6: sources[0].document_url"),
        (SOURCE % f"settings: {{headers: {{X-Key: {SECRET}}}}}", "X-Key looks like a secret"),
        (SOURCE % "settings: {header: {}}", "settings.header: Unknown key. Did you mean headers?"),
        (SOURCE % "settings: {headers: {X-Version: 1.10}}", "settings.headers: Give names"),
        (SOURCE % "credential: {kind: bearer}", "credential.secret_env: Enter the secret"),
        (SOURCE % "deleted: [send_mial]", "deleted[0]: This source lists no tool send_mial"),
        (SOURCE % "overrides: [{tools: [x], pinned: true}]", "overrides[0].tools[0]: This source"),
        (SOURCE % "overrides: [{tools: [send_mail], warm: true}]", "Only a read-only tool"),
        (SOURCE % "overrides: [{tools: [send_mail], result_cap: 1}]", "[0].result_cap: Ensure"),
        (SOURCE % "overrides: [{tools: [send_mail], name: find_invoices}]", "already exists"),
        (SOURCE % "grants: [{group: desk, except: [x]}]", "grants[0].except[0]: This source"),
        (SOURCE % "document_url: http://127.0.0.1:9/${UNSET}", "document_url: UNSET is not set"),
        (SOURCE % "document_url: http://127.0.0.1:9/${PATH}", "value can't hold /"),
        (SOURCE % "document_url: http://127.0.0.1:9/a${KEY}", "a whole part of the path"),
        (MODEL % "headers: {Proxy-Auth: 'Bearer ${KEY}'}", "headers.Proxy-Auth: A variable can"),
        (SOURCE % "listing: absent.jsonl", ":6: sources[0].listing: It can't be read"),
        ("sources:\n- {name: desk, kind: http}", ":3: sources[0].url: This key is required"),
    ],
)
def test_a_mistake_is_reported_with_its_place(text, report):
    imported({"tools": DESK}, base_url="http://127.0.0.1:9", groups=["desk"])

    message = refused(f"system_prompt: Valid, and not applied.\n{text}")

    assert "site.yaml" in message and report in message and SECRET not in message


def test_what_a_source_says_of_its_address_shows_no_key(backend, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    backend.status = 404
    source = {"name": "pets", "kind": "openapi", "document_url": backend.url + "/${KEY}/d.json"}

    message = refused(sources=[source])

    assert backend.hits[0].path == f"/{SECRET}/d.json" and "/[redacted]/d.json" in message


def test_a_windows_file_and_the_word_no_are_read_as_written():
    apply("\ufeffassistants:\r\n- name: no\r\n  groups: [NO]\r\n  prompt: |\r\n    A\r\n    B\r\n")

    assistant = Assistant.objects.get(name="no")
    assert (assistant.prompt, assistant.groups.get()) == ("A\nB\n", Group.objects.get(name="NO"))


def test_json_is_read_too():
    prompt = "🙂 is \\ud83d\\ude42"

    apply(json.dumps({"assistants": [{"name": "a", "prompt": prompt}]}, indent="\t"))

    assert Assistant.objects.get().prompt == prompt


TEXTS = st.text() | st.text("01e.-+_:x\n #~") | st.sampled_from(["no", "null", "<<", "=", "1e3"])


@given(st.dictionaries(TEXTS, TEXTS | st.lists(TEXTS) | st.floats(-1e30, 1e30), max_size=3))
def test_what_is_written_reads_back_the_same(data):
    assert parse_yaml(to_yaml(data)) == yaml.safe_load(to_yaml(data)) == data
