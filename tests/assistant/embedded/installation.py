"""An installation as its operator meets it: the command, a data folder and a port."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx

from assistant.embedded.child import wait_until
from assistant.embedded.home import Home
from tests import ROOT
from tests.support.cluster import free_port

MANAGE = [sys.executable, str(ROOT / "manage.py")]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Installation:
    def __init__(self, folder, *, program=MANAGE, **environment):
        self.program = program
        self.home = Home(folder / "home")
        self.log = folder / "up.log"
        self.port = free_port()
        self.env = os.environ | {"TOOLCRIB_HOME": str(self.home.path)} | environment
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False)
        self.process = None

    def run(self, *arguments, **environment):
        command = [*self.program, *map(str, arguments)]
        env = self.env | environment
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)

    def refusal(self, *arguments, **environment):
        """What a command that must fail says, which must be one line."""
        done = self.run(*arguments, **environment)
        assert done.returncode != 0
        [line] = done.stderr.splitlines()
        return line

    def up(self, *options):
        with self.log.open("w") as log:
            command = [*self.program, "up", "--port", str(self.port), *options]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        self.wait_for(lambda: "Toolcrib is running" in self.output, seconds=600)

    def stop(self, ending=signal.SIGTERM):
        if self.process:
            self.process.send_signal(ending)
            return self.process.wait(90)

    def wait_for(self, condition, seconds=60):
        wait_until(lambda: self.process.poll() is not None or condition(), seconds=seconds)
        assert condition(), self.output

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").status_code == 200
        return False

    @property
    def output(self):
        return self.log.read_text()

    @property
    def children(self):
        files = (self.home.path / "run").glob("*.pid")
        return {file.stem: int(pid) for file in files if (pid := file.read_text())}
