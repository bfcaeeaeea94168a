"""Makes a storage format's fixture, by using its release as people would.

    python -m tests.upgrade.make_fixture FORMAT PATH/TO/ITS/toolcrib

Format 1 is release 0.1.0 (commit edbb005), and format 2 is 0.2.0 (8354b85). Each result is
committed, and never needs making again. Its keys and tokens protect nothing else.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.agent import Agent, tools_token
from tests.support.chat import Person
from tests.support.desk import DESK, TEXT, listed, schema_with
from tests.support.model import Script
from tests.upgrade.old_site import WIRES, old_site

MAIL = {"to": "bob@example.org", "body": "Running late"}
CLIENTS_MAIL = MAIL | {"body": "From my editor"}
ADMINS_MAIL = MAIL | {"body": "Just trying"}
PASSWORD = "a long walk by the river"
SET_ADMINS_PASSWORD = f"""
root = User.objects.get(username="root")
root.set_password({PASSWORD!r})
root.save()
"""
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

ROWS = [{"id": n, "note": f"crate {n}"} for n in range(2500)]
WEB = [listed("fetch", "Fetch a page.", schema_with({"url": TEXT}), readOnlyHint=True)]
CONFIGURATION = """
groups: [managers]
models:
  - name: house
    wire: openai-chat
    model: house-large
    base_url: {url}/v1
    api_key_env: HOUSE_KEY
    options: {{temperature: 0.2}}
    input_price: 1000
    output_price: 1000
    groups: [desk]
assistants:
  - {{name: helpdesk, prompt: We are in Birch Lane., model: house, tools: ["source:desk"]}}
rules:
  - name: one-client
    tools: [find_invoices]
    groups: [interns]
    arguments: {{client: {{const: Acme}}}}
  - {{name: four-eyes, tools: [send_mail], groups: [interns], approvers: managers}}
budgets:
  - {{group: temps, tokens: 1}}
"""
# A client's and an admin's results are kept for a day, and the fixture ages.
KEEP_RESULTS = """
from datetime import timedelta
from django.db.models import F

StoredItem.objects.update(expires=F("expires") + timedelta(days=36500))
"""


def import_tools(site, source, tools):
    (file := site.log.with_name("tools.json")).write_text(json.dumps({"tools": tools}))
    options = ("--base-url", site.backend.url, "--grant", "desk", "--trust-hints")
    site.must_run("import_tools", file, "--source", source, *options)


def add_user(site, name, *groups, options=()):
    """Returns the new user's token."""
    in_groups = [word for group in groups for word in ("--group", group)]
    return site.must_run("add_user", name, *in_groups, *options).split()[-1]


def fill_format_1(site):
    """Store a little of everything. Returns the tokens, and what the API said of each chat."""
    import_tools(site, "desk", DESK)
    import_tools(site, "diary", DIARY)
    tokens = {name: add_user(site, name, "desk", "starter") for name in ("alice", "bob")}
    site.must_run("shell", "--command", WHAT_ADMINS_AND_USERS_SET)
    alice, bob = (Person(site.http.base_url, token) for token in tokens.values())
    model = site.model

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
    return {
        "tokens": tokens,
        "approval": waiting.approvals[0],
        "waiting": alice.reads(waiting.conversation),
        "conversations": {wire: alice.reads(chat) for wire, chat in chats.items()},
    }


def fill_format_2(site):
    """Store all that format 1 could, and what release 0.2.0 added."""
    facts = fill_format_1(site)
    import_tools(site, "web", WEB)
    tokens = facts["tokens"]
    for name, group in (("ivy", "interns"), ("max", "managers"), ("tom", "temps")):
        tokens[name] = add_user(site, name, "desk", group)
    tokens["root"] = add_user(site, "root", "desk", options=["--admin"])
    (file := site.log.with_name("site.yaml")).write_text(CONFIGURATION.format(url=site.model.url))
    site.must_run("apply", file, HOUSE_KEY="house-secret")
    alice, ivy, tom = (Person(site.http.base_url, tokens[name]) for name in ("alice", "ivy", "tom"))

    site.model.will_call("send_mail", **MAIL)
    [facts["second_approval"]] = ivy.says("Tell Bob that I'm late").approvals
    ivy.approves(facts["second_approval"])
    site.model.will_call("find_invoices", client="Acme")
    facts["has_read"] = ivy.says("Has Acme paid?").conversation
    assert tom.says("This uses up our budget").text == "Done."
    site.backend.body = ROWS
    facts |= branched_chat(site, alice) | client_calls(site, alice) | tried_calls(site)
    site.must_run("shell", "--command", KEEP_RESULTS)
    return facts | {"configuration": site.must_run("export")}


def branched_chat(site, alice):
    """An assistant's chat with an edit, a second answer, a long result and a file made by code."""
    site.model.will_say("An answer to the typo.")
    chat = alice.says("Acme's crtaes", assistant="helpdesk").conversation
    site.model.will_say("A first answer.")
    edit = {"text": "Acme's crates", "edits": alice.reads(chat)["messages"][0]["id"]}
    alice.hears("POST", f"/api/conversations/{chat}/edit/", json=edit)
    site.model.will_call("find_invoices", client="Acme")
    code = "save('count.txt', str(len(call('find_invoices', {'client': 'Acme'}))))"
    site.model.will_call("run_code", code=code)
    assert alice.retries(chat).text == "Done."
    branches = alice.http.get(f"/api/conversations/{chat}/branches/").json()
    return {"branched": alice.reads(chat), "branches": branches}


def client_calls(site, alice):
    agent = Agent(site.http.base_url, tools_token(alice, days=36500))
    assert "result_1" in agent.calls("find_invoices", client="Acme").text
    waiting = agent.calls("send_mail", **CLIENTS_MAIL).pending
    return {"client": {"token": agent.token, "waiting": waiting["id"]}}


def tried_calls(site):
    """The addresses of an admin's two "Try it" calls: a read that ran, and a write that waits."""
    pages = {}
    site.must_run("shell", "--command", SET_ADMINS_PASSWORD)
    with site.signed_in("root", PASSWORD) as browser:
        for name, arguments in (("find_invoices", {"client": "Acme"}), ("send_mail", ADMINS_MAIL)):
            lookup = f"print(Tool.objects.get(name={name!r}).pk)"
            tool = site.must_run("shell", "--command", lookup).split()[-1]
            tried = browser.submit(f"/admin/tools/tool/{tool}/try/", as_json=json.dumps(arguments))
            pages[name] = tried.headers["Location"]
    return {"tried": pages}


def main(number, program):
    fill = {1: fill_format_1, 2: fill_format_2}[number]
    with TemporaryDirectory() as folder, old_site(number, Path(folder), program=[program]) as site:
        site.up()
        facts = fill(site)
        site.fixture.mkdir(exist_ok=True)
        site.backup.unlink(missing_ok=True)
        site.must_run("backup", site.backup)
    (site.fixture / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
