"""What tracing adds to a turn, with a collector that answers, one that hangs and one that is down.

Usage: python -m benchmarks.traces [--turns 300]

Each case is a web worker of its own, and they take turns. A turn has one call and two rounds,
so five spans. The model, the tool and the collector answer at once, from this process.
"""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import psutil

from tests.support.backend import Backend
from tests.support.chat import Person
from tests.support.cluster import Web, free_port, running_cluster
from tests.support.collector import Collector
from tests.support.desk import DESK
from tests.support.model import ScriptedModel

WARM_UP = 20


def cpu_ms(web):
    return sum(psutil.Process(web.process.pid).cpu_times()[:2]) * 1000


def turn_ms(person, model, number):
    model.reset()
    model.will_call("find_invoices", client="Acme")
    started = time.monotonic()
    assert person.says(f"Find the invoices of client {number}.").ending == "success"
    return (time.monotonic() - started) * 1000


def measure(cluster, model, endpoints, turns):
    token, webs = cluster.person("alice")[0].token, {}
    for child in cluster.children:
        child.kill()
    for number, (case, endpoint) in enumerate(endpoints.items()):
        options = cluster.webs[0].popen_options
        environment = options["env"] | {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        webs[case] = Web(cluster.home, f"case-{number}", **options | {"env": environment})
        cluster.children.append(webs[case])
        webs[case].start()
    for web in webs.values():
        web.wait()
    people = {case: Person(web.url, token) for case, web in webs.items()}
    times = {case: [] for case in webs}
    for number in range(WARM_UP + turns):
        if number == WARM_UP:
            before = {case: cpu_ms(web) for case, web in webs.items()}
        for case, person in people.items():
            times[case].append(turn_ms(person, model, f"{number} {case}"))
    print("| | Median turn, ms | Worker's CPU a turn, ms | Stopping, s |\n|---|--:|--:|--:|")
    for case, web in webs.items():
        cpu, started = (cpu_ms(web) - before[case]) / turns, time.monotonic()
        web.process.terminate()
        web.process.wait()
        stopping = time.monotonic() - started
        print(f"| {case} | {median(times[case][WARM_UP:]):.1f} | {cpu:.1f} | {stopping:.1f} |")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=300)
    turns = parser.parse_args().turns
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Backend() as backend,
        Collector() as collector,
        Collector() as hung,
        running_cluster(Path(folder), model_url=model.url) as cluster,
    ):
        cluster.import_tools(DESK, url=backend.url)
        hung.answering.clear()
        endpoints = {
            "No tracing": "",
            "Tracing": collector.url,
            "The collector hangs": hung.url,
            "The collector is down": f"http://127.0.0.1:{free_port()}",
        }
        try:
            measure(cluster, model, endpoints, turns)
        finally:
            hung.answering.set()
        print(f"{len(collector.spans):,} spans of {WARM_UP + turns:,} turns arrived.")


if __name__ == "__main__":
    main()
