from urllib.parse import urlsplit

import httpx

from assistant.routines import runs
from tests.support.chat import eventually


class Made:
    """A routine, made through the API. The test stands in for Celery's beat."""

    def __init__(self, person, **fields):
        self.http = person.http
        fields = {"name": "Triage", "text": "Triage it", **fields}
        self.first = self.http.post("/api/routines/", json=fields).raise_for_status().json()
        self.id = self.first["id"]
        self.url = f"/api/routines/{self.id}/"
        self.hook = self.first["hook_url"] and self.on_site(self.first["hook_url"])

    def on_site(self, address):
        return str(self.http.base_url.join(urlsplit(address).path))

    def read(self):
        return self.http.get(self.url).raise_for_status().json()

    def change(self, **fields):
        return self.http.patch(self.url, json=fields)

    def fire(self, **options):
        return httpx.post(self.hook, trust_env=False, timeout=60, **options).status_code

    def runs(self):
        return self.http.get(f"{self.url}runs/").raise_for_status().json()["results"][::-1]

    def states(self):
        return [run["state"] for run in self.runs()]

    def settle(self):
        """Advance until no run is queued or running, and give all the runs' states."""
        eventually(lambda: runs.advance() or not {"queued", "running"} & {*self.states()}, 90)
        return self.states()

    def run(self):
        self.http.post(f"{self.url}run/").raise_for_status()
        return self.settle()[-1]
