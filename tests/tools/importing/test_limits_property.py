"""No sequence of imports, renames and edits lets through a call that a rule or revocation refused.

The test plays the service, so it knows what each listed tool really does, whatever it is called.
"""

import os
from dataclasses import dataclass, field
from itertools import count
from random import Random

import pytest
from django.contrib.auth.models import Group

from assistant.accounts.users import add_user
from tests.tools.sources.helpers import imported
from tools.calls.arguments import FinishedCall, check
from tools.importing.endpoints import add_endpoint, move_endpoint
from tools.models import Rule, Source, Tool
from tools.permissions import permitted_tools
from tools.registry import editing

SEEDS, STEPS = int(os.environ.get("LIMITS_SEEDS", 8)), 16
TEXT = {"type": "string"}
LIMITS = {"owner": {"const": "acme"}, "repo": {"const": "support"}}


@dataclass
class Operation:
    real: str  # What it does. Its description says so.
    name: str
    path: str
    repo: str = "repo"  # What it calls the argument that picks a repository.
    body: str = ""  # How its body can name another repository.
    is_listed: bool = True

    def in_openapi(self):
        query = [{"name": name, "in": "query", "schema": TEXT} for name in ("owner", self.repo)]
        operation = {"operationId": self.name, "summary": self.real, "parameters": query}
        record = {"type": "object", "properties": {self.repo: TEXT}}
        if schema := {"": None, "flat": record, "list": {"type": "array", "items": record}}[
            self.body
        ]:
            operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
        return {"post": operation}

    def in_a_list(self):
        schema = {"type": "object", "properties": {"owner": TEXT, self.repo: TEXT}}
        return {"name": self.name, "description": self.real, "inputSchema": schema}


@dataclass
class Site:
    random: Random
    is_openapi: bool
    source: str = "desk"
    numbers: count = field(default_factory=count)
    done: list = field(default_factory=list)

    def __post_init__(self):
        self.user = add_user(name="kim", groups=["desk"])
        reals = ("capped", "watched", "revoked", "deleted", "free")
        self.operations = [Operation(real, real, f"/{real}") for real in reals]
        self.load()
        schema = {"type": "object", "properties": {"owner": TEXT, "repo": TEXT}}
        hook = {"name": "hook", "description": "hook", "method": "POST", "input_schema": schema}
        made = add_endpoint(
            **hook, url="https://a.invalid/hook?key=1", groups=self.user.groups.all()
        )
        add_endpoint(**hook | {"name": "other"}, url="https://a.invalid/other?key=1")
        covered = [self.random.choice(["capped", "source:desk"]), f"source:{made.source}"]
        Rule.objects.create(name="cap", tools=covered, everyone=True, arguments=LIMITS)
        managers = Group.objects.create(name="managers")
        Rule.objects.create(name="eyes", tools=["watched"], everyone=True, approvers=managers)
        editing.revoke(Tool.objects.filter(name="revoked"), holder=self.user.groups.get(), by=None)
        editing.delete(Tool.objects.filter(name="deleted"))
        self.refused = {"capped", "watched", "revoked", "deleted", "hook"}

    def new(self, word):
        return f"{word}{next(self.numbers)}"

    def load(self):
        listed = [operation for operation in self.operations if operation.is_listed]
        document = {"tools": [operation.in_a_list() for operation in listed]}
        if self.is_openapi:
            document = {"openapi": "3.1.0", "paths": {o.path: o.in_openapi() for o in listed}}
        if listed:
            imported(document, self.source, base_url="https://desk.invalid", groups=["desk"])

    def change_the_service(self):
        """Change two operations in one release."""
        for one in self.random.sample(self.operations, 2):
            match change := self.random.choice(["name", "path", "both", "repo", "body", "listed"]):
                case "name" | "path" | "both":
                    one.name = one.name if change == "path" else self.new("name")
                    one.path = one.path if change == "name" else self.new("/path")
                case "repo":
                    one.repo = self.random.choice(["repo", "Repo", "repository"])
                case "body":
                    one.body = self.random.choice(["", "flat", "list"])
                case "listed":
                    one.is_listed = not one.is_listed
            self.done.append((one.real, change))
        self.load()

    def swap_names(self):
        listed = [operation for operation in self.operations if operation.is_listed]
        if len(listed) > 1:
            a, b = self.random.sample(listed, 2)
            a.name, b.name = b.name, a.name
            self.load()

    def add_an_operation(self):
        self.operations.append(Operation(self.new("extra"), self.new("name"), self.new("/path")))
        self.load()

    def rename_a_tool(self):
        tool = self.random.choice(Tool.objects.order_by("pk"))
        taken = set(Tool.objects.values_list("name", flat=True))
        name = self.random.choice([*sorted({"capped", "watched"} - taken), self.new("tool")])
        editing.override(Tool.objects.filter(pk=tool.pk), by=None, name=name)

    def rename_a_source(self):
        source = self.random.choice(Source.objects.order_by("pk"))
        name = self.new("source")
        self.source = name if source.name == self.source else self.source
        source.name = name
        source.save()

    def edit_a_url(self):
        host, key = self.random.choice("abc"), self.random.randrange(3)
        tool = Tool.objects.filter(description="hook").earliest("pk")
        move_endpoint(tool, method="POST", url=f"https://{host}.invalid/hook?key={key}", by=None)

    def edit_a_schema(self):
        schema = {"type": "object", "properties": {"owner": TEXT, self.new("repo"): TEXT}}
        hook = Tool.objects.filter(description="hook")
        editing.override(hook, by=None, input_schema=schema)

    def delete_and_import_again(self):
        """Grants go with a source, and importing it with a grant is a new choice. Rules stay."""
        Source.objects.filter(name=self.source).delete()
        self.refused -= {"revoked", "deleted"}
        self.source = self.random.choice([self.source, self.new("source")])
        for operation in self.operations:
            operation.is_listed = True
        self.load()

    def let_through(self):
        """What the user can do to another repository, on their own word."""
        reached = set()
        for tool in permitted_tools(self.user).tools.values():
            names = [name for name in tool.input_schema["properties"] if name != "owner"]

            def value(name, repo, tool=tool):
                items = tool.input_schema["properties"][name].get("items")
                return [dict.fromkeys(items["properties"], repo)] if items else repo

            for target in names:
                given = {n: value(n, "payroll" if n == target else "support") for n in names}
                result = check(tool, {"owner": "acme"} | given)
                if isinstance(result, FinishedCall) and not tool.approvers:
                    reached.add(tool.description.split()[0])
        return reached


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_was_refused_stays_refused(db, seed):
    site = Site(Random(seed), is_openapi=seed % 2 == 0)
    steps = [site.change_the_service] * 5 + [site.swap_names, site.add_an_operation]
    steps += [site.rename_a_tool, site.rename_a_source, site.edit_a_url, site.edit_a_schema]
    steps += [site.delete_and_import_again]
    assert site.let_through() <= {"free"} and len(permitted_tools(site.user).tools) == 4

    for step in site.random.choices(steps, k=STEPS):
        site.done.append(step.__name__)
        step()

        assert not site.let_through() & site.refused, str(site.done)
