"""How many everyday requests a local model carries out in a real Gitea.

Usage: python -m benchmarks.everyday FILE.gguf [NUMBER ...]

Each request starts a conversation on a fresh Gitea state, with Gitea's whole API as tools. Every
write is approved, and no question is answered. A case ends once the state is right, after four
rounds, or once a reply has run to 300 characters without a call. It passes if the state is right
and nothing else has changed.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.everyday.cases import CASES
from benchmarks.everyday.state import facts, reset
from tests.assistant.embedded.installation import Installation
from tests.support.chat import Person
from tests.support.gitea import PASSWORD, is_installed, running_gitea

ROUNDS = 4
TALK_CHARACTERS = 300
# So that a result depends on neither chance, earlier cases nor the machine's load.
SETTINGS = {
    "LLAMA_ARG_TEMPERATURE": "0",
    "TOOLCRIB_SELECTION_LEARNS": "false",
    "TOOLCRIB_SELECTION_TIMEOUT_MS": "60000",
}
ENTER_TOKEN = """
import os
from tests.tools.credentials.helpers import enter
from tools.models import Source
enter(Source.objects.get(name="gitea"), kind="bearer", secret=os.environ["GITEA_TOKEN"])
"""


class Attempt:
    """One conversation, followed until its outcome is known."""

    def __init__(self, kim: Person, gitea: httpx.Client, wanted: dict[str, str]) -> None:
        self.kim, self.gitea, self.wanted = kim, gitea, wanted
        self.before = self.now = facts(gitea)
        self.rounds: set[str] = set()
        self.talked = 0
        self.unseen: list[str] = []  # Writes that succeeded, yet changed none of the facts.

    def missing(self) -> list[str]:
        return [
            name
            for name, pattern in self.wanted.items()
            if self.now.get(name) == self.before.get(name)
            or not re.fullmatch(pattern, self.now.get(name, ""), re.IGNORECASE | re.DOTALL)
        ]

    def stray(self) -> list[str]:
        changed = {name for name, _ in self.before.items() ^ self.now.items()}
        others = sorted(changed - set(self.wanted))
        return [f"{name} = {self.now.get(name)}" for name in others] + self.unseen

    def run(self, request: str) -> None:
        waiting = self._follow(self.kim.starts(request))
        while waiting:
            path, body = f"/api/approvals/{waiting[0]}/", {"approve": True}
            waiting = self._follow(self.kim.opens("POST", path, json=body), approved=waiting[0])

    def _follow(self, stream, approved: str = "") -> list[str]:
        """Print one turn, and return the approvals that it ends with."""
        with stream as heard:
            heard.listen(until=lambda heard: self._is_over(heard.events[-1], approved))
        if heard.text.strip():
            print(f"   says {heard.text.strip()!r}")
        if heard.events[-1]["type"] == "RUN_ERROR":
            print(f"   error: {heard.events[-1]['message']}")
        elif heard.events[-1]["type"] != "RUN_FINISHED":
            self.kim.cancels(heard.id)
            self.kim.resumes(heard.id)  # To its end.
        return heard.approvals

    def _is_over(self, event: dict, approved: str) -> bool:
        name, value = event.get("name"), event.get("value")
        if name == "toolcrib.selection" and not value["continued"]:
            print("   offered", *(ranked["name"] for ranked in value["ranks"]))
        elif name == "toolcrib.reading":  # Another round begins.
            self.talked = 0
            return len(self.rounds) >= ROUNDS
        elif event["type"] == "TEXT_MESSAGE_CONTENT":
            self.talked += len(event["delta"])
            return self.talked > TALK_CHARACTERS
        elif event["type"] == "TOOL_CALL_START":
            self.rounds.add(event["parentMessageId"])
        elif event["type"] == "TOOL_CALL_RESULT":
            print(f"     {event['content'][:400]!r}")
        elif name == "toolcrib.call" and value["state"] not in ("waiting", "running"):
            print(f"   {value['name']} {value['arguments_text']} ({value['state']})")
            if value["id"] == approved:
                earlier, self.now = self.now, facts(self.gitea)
                if value["state"] == "done" and self.now == earlier:
                    self.unseen.append(value["name"])
                return not self.missing()
        return False


def prepare(installation: Installation, gitea: httpx.Client) -> Person:
    installation.up()
    document = gitea.base_url.copy_with(path="/swagger.v1.json")
    token = gitea.headers["Authorization"].split()[-1]
    for command in (
        ["import_tools", document, "--source", "gitea", "--grant", "gitea", "--trust-hints"],
        ["shell", "--command", ENTER_TOKEN],
        ["add_user", "kim", "--group", "gitea"],
    ):
        done = installation.run(*command, GITEA_TOKEN=token)
        assert done.returncode == 0, done.stderr
    kim = Person(installation.http.base_url, done.stdout.split()[-1])
    kim.http.timeout = 3600
    installation.wait_for(lambda: "is ready" in installation.output, seconds=600)
    return kim


def score(kim: Person, gitea: httpx.Client, sam: httpx.Client, numbers: list[int]) -> None:
    passed, attempt = 0, None
    for count, number in enumerate(numbers, 1):
        request, wanted = CASES[number - 1]
        print(f"{number}. {request}")
        if not attempt or attempt.now != attempt.before or attempt.unseen:
            reset(gitea, sam)
        started, attempt = time.monotonic(), Attempt(kim, gitea, wanted)
        attempt.run(request)
        faults = [f"missing {name}" for name in attempt.missing()]
        faults += [f"also {change}" for change in attempt.stray()]
        passed += not faults
        verdict = f"FAILED ({'; '.join(faults)})" if faults else "PASSED"
        print(f"   {verdict} in {time.monotonic() - started:.0f} s. So far {passed} of {count}.")


def main(weights: str, *chosen: str) -> None:
    sys.stdout.reconfigure(line_buffering=True)
    assert is_installed(), "Gitea could not be installed."
    numbers = [int(number) for number in chosen] or list(range(1, len(CASES) + 1))
    with tempfile.TemporaryDirectory() as folder, running_gitea(others=["sam", "lee"]) as gitea:
        installation = Installation(Path(folder), TOOLCRIB_MODELS=f"local:{weights}", **SETTINGS)
        sam = httpx.Client(base_url=gitea.base_url, auth=("sam", PASSWORD), trust_env=False)
        sam.timeout = gitea.timeout
        try:
            score(prepare(installation, gitea), gitea, sam, numbers)
        finally:
            installation.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
