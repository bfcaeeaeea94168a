"""Makes `format_1`, by using release 0.1.0 (commit edbb005) as people would.

    python -m tests.upgrade.make_fixture PATH/TO/ITS/toolcrib

The result is committed, and never needs making again. Its keys and tokens protect nothing else.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.assistant.embedded.installation import Installation
from tests.support.backend import Backend
from tests.support.chat import Person
from tests.support.desk import DESK, listed, schema_with
from tests.support.model import Script, ScriptedModel

FORMAT_1 = Path(__file__).parent / "format_1"
# Approvals and secrets are bound to their source's address, so the tests must use the same one.
BACKEND_PORT = 28417
WIRES = ("anthropic", "openai-chat", "openai-responses")
MAIL = {"to": "bob@example.org", "body": "Running late"}
PASSWORD = "a long walk by the river"
WHAT_ADMINS_AND_USERS_SET = f"""
from tools.credentials.personal import save_token
from tools.credentials.shared import Secrets, set_secrets

alice, desk = User.objects.get(username="alice"), Group.objects.get(name="desk")
alice.set_password({PASSWORD!r})
alice.save()
shared = Credential(source=Source.objects.get(name="desk"), kind="bearer")
set_secrets(shared, Secrets("shared-secret", {{"X-Team": "blue"}}))
shared.save()
personal = Credential.objects.create(source=Source.objects.get(name="diary"), kind="user_token")
save_token(credential=personal, user=alice, token="personal-secret")
invoices = Tool.objects.get(name="find_invoices")
invoices.description, invoices.price_per_call = "Find what a client was billed.", "0.25"
invoices.save()
Example.objects.create(tool=invoices, text="Who still owes us money?")
Tool.objects.get(name="revoked").groups.clear()
for name, choice in (("disabled", {{"enabled": False}}), ("gated", {{"read_only": False}})):
    Tool.objects.filter(name=name).update(**choice)
Note.objects.create(user=alice, text="Parks on level 3")
SystemPrompt.objects.create(text="Answer as our help desk.")
Budget.objects.create(group=desk, cost=50)
Budget.objects.create(user=User.objects.get(username="bob"), tokens=1)
Budget.objects.create(group=Group.objects.get(name="starter"))
"""
DIARY = [
    listed(name, f"The diary's {name} page.", schema_with({}), readOnlyHint=True)
    for name in ("today", "revoked", "disabled", "gated")
]


def environment(model):
    return {
        "TOOLCRIB_MODELS": ",".join(f"{wire}:scripted" for wire in WIRES),
        # The fixture's tokens and its approval must not expire as it ages.
        "TOOLCRIB_TOKEN_DAYS": "36500",
        "TOOLCRIB_APPROVAL_HOURS": "876000",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "scripted",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "scripted",
    }


def fill(site, model, backend):
    """Store a little of everything. Returns the tokens, and what the API said of each chat."""

    def run(*arguments):
        done = site.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for source, tools in (("desk", DESK), ("diary", DIARY)):
        (file := site.log.with_name("tools.json")).write_text(json.dumps({"tools": tools}))
        options = ("--base-url", backend.url, "--grant", "desk", "--trust-hints")
        run("import_tools", file, "--source", source, *options)
    tokens = {
        name: run("add_user", name, "--group", "desk", "--group", "starter").split()[-1]
        for name in ("alice", "bob")
    }
    run("shell", "--command", WHAT_ADMINS_AND_USERS_SET)
    alice, bob = (Person(site.http.base_url, token) for token in tokens.values())

    chats = {}
    for wire in WIRES:
        call = ("find_invoices", ['{"client": "Müller"}'])
        model.will(Script(reasoning="Look it up.", calls=[call]))
        model.will(Script(reasoning="One was found.", text="It is **open**."))
        files = [("invoice.txt", b"Invoice 4471")]
        chats[wire] = alice.says("Is it paid?", files=files, model=f"{wire}:scripted").conversation
        assert alice.says("Thanks", to=chats[wire]).text == "Done."
    model.will_call("send_mail", **MAIL)
    waiting = alice.says("Tell Bob that I'm late")
    assert bob.says("This uses up my budget").text == "Done."
    FORMAT_1.joinpath("backup.zip").unlink(missing_ok=True)
    run("backup", FORMAT_1 / "backup.zip")
    return {
        "tokens": tokens,
        "approval": waiting.approvals[0],
        "waiting": alice.reads(waiting.conversation),
        "conversations": {wire: alice.reads(chat) for wire, chat in chats.items()},
    }


def main(program):
    with TemporaryDirectory() as folder, ScriptedModel() as model, Backend(BACKEND_PORT) as backend:
        site = Installation(Path(folder), program=[program], **environment(model))
        try:
            site.up()
            facts = fill(site, model, backend)
        finally:
            site.stop()
    (FORMAT_1 / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
