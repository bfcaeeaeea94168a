"""What warming takes off real turns, its own overhead included. The provider is simulated.

python -m benchmarks.warm_turns [--turns 30]
"""

import json
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

from tests.support.backend import Backend
from tests.support.cluster import running_cluster
from tests.support.desk import TEXT, listed, schema_with
from tests.support.model import Script, ScriptedModel

TOKENS_PER_SECOND = 110
CALL = ['{"', "city", '":', ' "', "Tel", " Aviv", ",", " Israel", '"}']
# Spaces stand in for the tokens that a model spends on closing a call and naming the next.
BETWEEN, TAIL = [" "] * 15, [" "] * 3
TOOL_SECONDS = {"quick": 0.1, "slow": 0.3}
REPLIES = {
    "One call": [("slow", CALL + TAIL)],
    "One call, no tokens after it": [("slow", CALL)],
    "Two calls, equally slow": [("slow", CALL + BETWEEN), ("slow", CALL + TAIL)],
    "Two calls, the slower first": [("slow", CALL + BETWEEN), ("quick", CALL + TAIL)],
}


def import_tools(cluster, speed, url):
    for kind, flags in (("cold", []), ("warm", ["--warm"])):
        tool = listed(
            f"{kind}_{speed}", "Weather in a city.", schema_with({"city": TEXT}), readOnlyHint=True
        )
        file = cluster.home.path / "tools.json"
        file.write_text(json.dumps({"tools": [tool]}))
        options = ["--base-url", url, "--grant", "desk", "--trust-hints", *flags]
        cluster.command("import_tools", file, "--source", tool["name"], *options)


def turn_ms(person, model, kind, calls):
    named = [(f"{kind}_{speed}", fragments) for speed, fragments in calls]
    model.will(Script(calls=named, pause=1 / TOKENS_PER_SECOND))
    started = time.monotonic()
    heard = person.says("What is the weather in Tel Aviv?")
    elapsed = time.monotonic() - started
    assert heard.states.count("done") == len(calls), heard.events
    return elapsed * 1000


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=30, help="of each kind, taken alternately")
    turns = parser.parse_args().turns
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Backend() as quick,
        Backend() as slow,
        running_cluster(Path(folder), model_url=model.url) as cluster,
    ):
        for speed, backend in (("quick", quick), ("slow", slow)):
            backend.delay = TOOL_SECONDS[speed]
            import_tools(cluster, speed, backend.url)
        person = cluster.person("alice")[0]
        print("| Reply | Median turn, ms | With warming | Saved |\n|---|--:|--:|--:|")
        for name, calls in REPLIES.items():
            pairs = [
                [turn_ms(person, model, kind, calls) for kind in ("cold", "warm")]
                for _ in range(turns)
            ]
            cold, warm = map(median, zip(*pairs, strict=True))
            print(f"| {name} | {cold:.0f} | {warm:.0f} | {cold - warm:.0f} |")


if __name__ == "__main__":
    main()
