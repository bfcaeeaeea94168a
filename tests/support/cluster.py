"""Toolcrib as separate real processes on loopback, each of which can be killed and restarted."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import psycopg

from assistant.embedded.child import Child
from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers
from tests import ROOT
from tests.support.chat import Person, eventually

TOOLCRIB = [sys.executable, "-m", "assistant"]
CELERY = [sys.executable, "-m", "celery", "--app", "assistant.site.celery", "--quiet"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False).is_success


class Web(Child):
    def __init__(self, home, name, **options):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        super().__init__(home, name, [*TOOLCRIB, "serve", "--port", port], **options)

    def wait(self):
        eventually(lambda: answers(f"{self.url}/healthz"), seconds=120)


class Cluster:
    def __init__(self, home, servers, environment, log):
        self.home, self.postgres, self.redis = home, servers.postgres, servers.redis
        self._options = {"env": environment, "cwd": ROOT}
        logged = self._options | {"stdout": log, "stderr": log}
        self.webs = [Web(home, f"web-{n}", **logged) for n in (1, 2)]
        schedule = home.folder("run") / "beat"
        self.celery = Child(home, "worker", [*CELERY, "worker", "--without-mingle"], **logged)
        self.beat = Child(home, "beat", [*CELERY, "beat", "--schedule", schedule], **logged)
        self.children = [*self.webs, self.celery, self.beat]

    def command(self, *words):
        words = [*TOOLCRIB, *map(str, words)]
        done = subprocess.run(words, capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def import_tools(self, tools, *, url):
        file = self.home.path / "tools.json"
        file.write_text(json.dumps({"tools": tools}))
        options = ("--base-url", url, "--grant", "desk", "--trust-hints")
        self.command("import_tools", file, "--source", "desk", *options)

    def person(self, name):
        """One user, as seen through each web worker."""
        token = self.command("add_user", name, "--group", "desk").split()[-1]
        return [Person(web.url, token) for web in self.webs]

    def rows(self, query):
        with psycopg.connect(self.home.database_url) as connection:
            return connection.execute(query).fetchall()

    def revive(self):
        """Start whatever is not running."""
        for child in (self.postgres, self.redis, *self.children):
            if not child.running:
                child.start()
        for web in self.webs:
            web.wait()


@contextmanager
def running_cluster(folder, *, model_url, **settings):
    home = Home(folder)
    environment = os.environ | {
        "TOOLCRIB_HOME": str(folder),
        "TOOLCRIB_MODELS": "openai-chat:scripted",
        "TOOLCRIB_PROFILE_MODEL": "off",
        "TOOLCRIB_TURNS_PER_MINUTE": "1000000",
        "OPENAI_BASE_URL": f"{model_url}/v1",
        "OPENAI_API_KEY": "unused",
        **{f"TOOLCRIB_{name}": str(value) for name, value in settings.items()},
    }
    with running_servers(home) as servers, (home.folder("logs") / "all.log").open("w") as log:
        cluster = Cluster(home, servers, environment, log)
        try:
            cluster.command("prepare")
            cluster.revive()
            yield cluster
        finally:
            for child in cluster.children:
                child.kill()
