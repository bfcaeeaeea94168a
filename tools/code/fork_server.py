"""A worker's helper process, which loads the sandbox once and forks a process for each run.

Each request on its standard input holds a run's limits and two sockets: one for messages, and one
for what the code prints. It ends when the worker does.
"""

import os
import select
import signal
import socket
import threading
import time

import wasmtime
from wasmtime.component import Component, Linker

from tools.code import RUN_LIMITS, build

INTERPRETER_BYTES = 30_000_000  # About what CPython holds before any code runs.


def main() -> None:
    engine = build.new_engine()
    python, linker = build.load(engine), Linker(engine)
    linker.add_wasip2()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the runs' processes.
    with socket.socket(fileno=0) as worker:
        while True:
            request, sockets, _, _ = socket.recv_fds(worker, RUN_LIMITS.size, 2)
            if not request:
                return
            if os.fork() == 0:
                try:
                    messages, printed = sockets
                    for source, stream in ((messages, 0), (printed, 1), (messages, 2)):
                        os.dup2(source, stream)
                    _run(linker, python, *RUN_LIMITS.unpack(request))
                finally:
                    os._exit(0)
            for each in sockets:
                os.close(each)


def _run(linker: Linker, python: Component, cpu_seconds: float, memory_bytes: int) -> None:
    """Run the WebAssembly Python with a memory limit, the standard streams and nothing else."""
    os.write(2, b"started\n")
    threading.Thread(target=_watch, args=[cpu_seconds], daemon=True).start()
    wasi = wasmtime.WasiConfig()
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    store = wasmtime.Store(linker.engine)
    store.set_wasi(wasi)
    store.set_limits(memory_size=INTERPRETER_BYTES + memory_bytes)
    run = linker.instantiate(store, python).get_func(store, "run")
    assert run
    run(store)


def _watch(cpu_seconds: float) -> None:
    """Exit this process once it has used its CPU time, or the worker has closed its output."""
    try:
        while (left := cpu_seconds - time.process_time()) > 0:
            if select.select([1], [], [], max(left, 0.01))[0]:
                return
        os.set_blocking(2, False)
        os.write(2, b'["failed", "", 12]\nTimeoutError')
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
