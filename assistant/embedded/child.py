"""A supervised process that neither outlives its supervisor nor runs twice."""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home

PR_SET_PDEATHSIG = 1
TAKE_OVER_SECONDS = 5
START_SECONDS = 300  # Recovering a database or loading a model can take minutes on a slow disk.


def wait_until(condition: Callable[[], object], *, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


class Child:
    """A supervised process. Linux stops it when the thread that started it ends."""

    stop_signal = signal.SIGTERM

    def __init__(
        self,
        home: Home,
        name: str,
        command: Sequence[object],
        *,
        stop_seconds: float = 10,
        pass_fds: Sequence[int] = (),
        **popen_options: Any,
    ) -> None:
        self.home = home
        self.name = name
        self.command = [str(word) for word in command]
        self.stop_seconds = stop_seconds
        self.pass_fds = pass_fds
        self.popen_options = popen_options
        self.process: subprocess.Popen[bytes] | None = None
        self.pid_file = home.folder("run") / f"{name}.pid"

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.kill()  # Whatever an earlier run of it left behind.
        with self.pid_file.open("a+") as lock:
            self._take_over(lock)
            self.process = self.spawn(
                stdin=subprocess.DEVNULL,
                # The child and its forks hold the lock for as long as any of them lives.
                pass_fds=(lock.fileno(), *self.pass_fds),
                # Ctrl-C reaches only the supervisor, which stops its children in order.
                start_new_session=True,
                preexec_fn=self._stop_with_parent,
            )
            lock.truncate(0)
            lock.write(str(self.process.pid))

    def spawn(self, **options: Any) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(self.command, **options, **self.popen_options)

    def ask_to_stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)

    def wait_or_kill(self) -> None:
        wait_until(lambda: not self.running, seconds=self.stop_seconds)
        self.kill()

    def stop(self) -> None:
        self.ask_to_stop()
        self.wait_or_kill()

    def kill(self) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def _stop_with_parent(self) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, self.stop_signal)

    def _take_over(self, lock: IO[str]) -> None:
        """Lock the child's pid file, first killing any orphaned process that holds the lock."""

        def acquire() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        for ending in (self.stop_signal, signal.SIGKILL):
            if acquire():
                return
            with suppress(ProcessLookupError, ValueError):
                os.killpg(int(self.pid_file.read_text()), ending)
            if wait_until(acquire, seconds=TAKE_OVER_SECONDS):
                return
        raise SetupError(f"An earlier {self.name} still holds {self.pid_file}. End that process.")


class Service(Child):
    """A child process with a log file, whose `start` waits until it is ready to serve."""

    @property
    def log(self) -> Path:
        return self.home.folder("logs") / f"{self.name}.log"

    def is_ready(self) -> bool:
        raise NotImplementedError

    def spawn(self, **options: Any) -> "subprocess.Popen[bytes]":
        with self.log.open("ab") as log:
            return super().spawn(stdout=log, stderr=log, **options)

    def start(self) -> None:
        super().start()
        wait_until(lambda: not self.running or self.is_ready(), seconds=START_SECONDS)
        if not (self.running and self.is_ready()):
            why = self.why_it_failed()
            self.stop()
            raise SetupError(f"The embedded {self.name} did not start. {why}")

    def why_it_failed(self) -> str:
        return f"See {self.log} for why."
