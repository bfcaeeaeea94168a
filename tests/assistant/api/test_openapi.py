"""The OpenAPI document is sound, generated requests cause no 500, and the manual's examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

from django.core.management import call_command

from tests import ROOT
from tools.importing.python_tools import register_python_tools
from tools.models import Note

MANUAL = (ROOT / "docs/api.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_document_is_valid_and_complete(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")

    assert "/api/approvals/{id}/" in (tmp_path / "schema.yaml").read_text()


def test_the_browsable_docs_load_nothing_from_elsewhere(alice):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', alice.http.get("/api/docs/").text)

    assert addresses and all(address.startswith("/") for address in addresses)
    assert all(alice.http.get(address).is_success for address in addresses)


def test_the_browsable_docs_example_is_accepted_and_so_is_an_empty_model(alice):
    start = alice.http.get("/api/schema/?format=json").json()["paths"]["/api/conversations/"][
        "post"
    ]
    [shown] = start["requestBody"]["content"]["application/json"]["examples"].values()

    assert alice.says(**shown["value"]).text == "Done."
    assert alice.says("Hi", model="").text == "Done."


def test_schemathesis_finds_no_server_error(alice, site, model, tmp_path):
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    alice.says("Something to find")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site}/api/schema/"]
    command += ["--header", f"Authorization: Bearer {alice.token}", "--seed", "1"]
    command += ["--checks", "not_a_server_error", "--max-examples", "10"]
    command += ["--phases", "coverage,fuzzing", "--exclude-method", "DELETE"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0 and "passed" in done.stdout, done.stdout[-6000:]


def test_the_curl_example(alice, site, model, tmp_path):
    env = os.environ | {"URL": site, "TOKEN": alice.token}

    printed = subprocess.check_output(["sh", "-ec", example("sh")], env=env, cwd=tmp_path)

    assert printed.count(b"RUN_FINISHED") == 2 and "Invoice 12" in str(model.requests[1].body)


def test_the_python_example(alice, site, model):
    register_python_tools()
    alice.user.groups.add(alice.user.groups.model.objects.get(name="starter"))
    model.will_call("remember_note", text="Likes green tea")
    model.will_say("Noted.")
    env = os.environ | {"URL": site, "TOKEN": alice.token}

    command = [sys.executable, "-c", example("python")]
    printed = subprocess.check_output(command, env=env, input="y\n", text=True)

    assert printed.endswith("Noted.") and Note.objects.get().text == "Likes green tea"
