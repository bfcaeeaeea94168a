"""A person who talks to the HTTP API, and what they hear back."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
from ag_ui.core import Event
from pydantic import TypeAdapter

OFFICIAL_EVENT = TypeAdapter(Event)


def eventually(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value


@dataclass
class Heard:
    status: int
    detail: str = ""
    events: list = field(default_factory=list)
    last_id: str = "0"
    lines: object = None

    def listen(self, until=lambda heard: False):
        """Read on. Every event that any test hears must pass the official AG-UI models."""
        for line in self.lines:
            if line.startswith("id: "):
                self.last_id = line.removeprefix("id: ")
            elif line.startswith("data: "):
                OFFICIAL_EVENT.validate_json(line.removeprefix("data: "))
                self.events.append(json.loads(line.removeprefix("data: ")))
                if until(self):
                    break
        return self

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def custom(self, name):
        return [e["value"] for e in self.of("CUSTOM") if e["name"] == f"toolcrib.{name}"]

    @property
    def conversation(self):
        return self.events[0]["threadId"]

    @property
    def id(self):
        return self.events[0]["runId"]

    @property
    def text(self):
        return "".join(event["delta"] for event in self.of("TEXT_MESSAGE_CONTENT"))

    @property
    def ending(self):
        """success, interrupt, cancelled or error."""
        last = self.events[-1]
        return "error" if last["type"] == "RUN_ERROR" else last["outcome"]["type"]

    @property
    def approvals(self):
        return [one["id"] for one in self.events[-1].get("outcome", {}).get("interrupts", [])]

    @property
    def states(self):
        return [call["state"] for call in self.custom("call")]


class Person:
    def __init__(self, url, token, user=None):
        self.user, self.token = user, token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(
            base_url=url, headers=headers, timeout=60, trust_env=False, verify=False
        )

    @contextmanager
    def opens(self, method, path, **options):
        """A stream to `listen` to. Leaving the block hangs up."""
        with self.http.stream(method, path, **options) as response:
            if response.is_success:
                yield Heard(response.status_code, lines=response.iter_lines())
            else:
                yield Heard(response.status_code, json.loads(response.read())["detail"], lines=())

    def hears(self, method, path, **options):
        with self.opens(method, path, **options) as heard:
            return heard.listen()

    def starts(self, text, *, to=None, files=None, **fields):
        path = f"/api/conversations/{to}/messages/" if to else "/api/conversations/"
        if files:
            files = [("files", file) for file in files]
            return self.opens(
                "POST", f"{path}attachments/", data={"text": text, **fields}, files=files
            )
        return self.opens("POST", path, json={"text": text, **fields})

    def says(self, text, **options):
        with self.starts(text, **options) as heard:
            return heard.listen()

    def approves(self, approval, **fields):
        return self.hears("POST", f"/api/approvals/{approval}/", json={"approve": True, **fields})

    def declines(self, approval, **fields):
        return self.approves(approval, approve=False, **fields)

    def resumes(self, turn, *, after="0"):
        return self.hears("GET", f"/api/turns/{turn}/events/", headers={"Last-Event-ID": after})

    def cancels(self, turn):
        return self.http.post(f"/api/turns/{turn}/cancel/").status_code

    def retries(self, conversation, **fields):
        return self.hears("POST", f"/api/conversations/{conversation}/retry/", json=fields)

    def prefers(self, **fields):
        self.http.patch("/api/me/", json=fields).raise_for_status()

    def reads(self, conversation):
        return self.http.get(f"/api/conversations/{conversation}/").raise_for_status().json()

    def calls_in(self, conversation):
        return [
            call for message in self.reads(conversation)["messages"] for call in message["calls"]
        ]
