"""How fast `toolcrib up` runs a local model, and how long the Tokyo question takes.

Usage: python -m benchmarks.local_model FILE.gguf [TOOLCRIB ...]

Each TOOLCRIB is the command of another installed version, to compare with this checkout.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from tests.assistant.embedded.installation import MANAGE, Installation
from tests.support.chat import Person

QUESTIONS = ["What's the time in Tokyo?", "What's the time in Lima?"]


def tokens_a_second(log: str, phase: str) -> float:
    """Over all requests, from the timings that llama.cpp logs."""
    timings = re.findall(rf"{phase} time = +([\d.]+) ms / +(\d+) tokens", log)
    return 1000 * sum(int(n) for _, n in timings) / sum(float(ms) for ms, _ in timings)


def measure(weights: str, program: list[str], folder: Path) -> None:
    installation = Installation(
        folder, program=program, TOOLCRIB_MODELS=f"local:{weights}", LLAMA_ARG_REASONING="off"
    )
    try:
        installation.up()
        installation.wait_for(lambda: "is ready" in installation.output, seconds=600)
        token = installation.run("add_user", "alice", "--group", "starter").stdout.split()[-1]
        alice = Person(installation.http.base_url, token)
        alice.http.timeout = 600
        for question in QUESTIONS:
            started = time.monotonic()
            heard = alice.says(question)
            [usage] = heard.custom("usage")
            counts = ", ".join(f"{usage[f'{x}_tokens']} {x}" for x in ("input", "cached", "output"))
            print(f"{time.monotonic() - started:.1f} s, {counts}, {heard.states}: {heard.text!r}")
    finally:
        installation.stop()
    log = (installation.home.path / "logs" / "llama-1.log").read_text()
    read, written = tokens_a_second(log, "prompt eval"), tokens_a_second(log, "  eval")
    print(f"{program[-1]} reads {read:.1f} tokens a second, and writes {written:.1f}.", flush=True)


def main(weights: str, *others: str) -> None:
    for program in [MANAGE, *([other] for other in others)]:
        with tempfile.TemporaryDirectory() as folder:
            measure(weights, program, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
