"""Input billed for whole conversations, from the requests that a running Toolcrib sends.

The model is scripted and the cache is simulated: no provider is called. benchmarks/README.md gives
the method.
"""

import json
import tempfile
from argparse import ArgumentParser
from itertools import cycle, pairwise, product
from os.path import commonprefix
from pathlib import Path
from statistics import fmean

from tests.support.backend import Backend
from tests.support.cluster import running_cluster
from tests.support.model import Script, ScriptedModel

READ, WRITE = 0.1, 1.25  # Times the plain price of input.
ANSWER = "That is done. " * 25
SEARCH_TOOL, FOUND_BY_A_SEARCH, CALL = 300, 5, 40  # Tokens, tools and tokens.
WAYS = {"anthropic": "native", "openai-responses": "native", "openai-chat": "text"}
PAUSE_EVERY = 5  # Messages.
AGE = "UPDATE assistant_message SET created = created - interval '2 hours' RETURNING 1"


class Bill:
    """What one conversation's requests cost, when each repeats the start of the last."""

    def __init__(self, cached=0.0):
        self.total, self.cached = 0.0, cached

    def request(self, size, repeated=None):
        hit = self.cached if repeated is None else min(repeated, self.cached)
        self.total, self.cached = self.total + READ * hit + WRITE * (size - hit), size


def tokens(text):
    return len(text.replace('\\"', '"')) / 4


def smallest(schema):
    """A value with only what the schema requires."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object" or "properties" in schema:
        properties = schema.get("properties", {})
        return {name: smallest(properties.get(name, {})) for name in schema.get("required", ())}
    return {"integer": 1, "number": 1, "boolean": False, "array": []}.get(
        str(schema.get("type")), "x"
    )


def next_step(request, needed):
    """Load the needed tools that are lacking, then call each in turn, and then answer."""
    readable = {tool["name"]: tool for tool in request.tools + request.added_tools}
    if lacking := [name for name in needed if name not in readable]:
        return Script(calls=[("find_tools", [json.dumps({"names": lacking})])])
    if not needed:
        return Script(text=ANSWER)
    tool = readable[needed.pop(0)]
    name, arguments = tool["name"], smallest(tool.get("parameters") or tool["input_schema"])
    if "call_tool" in readable and tool not in request.tools:
        name, arguments = "call_tool", {"name": name, "arguments": arguments}
    return Script(calls=[(name, [json.dumps(arguments)])])


def converse(cluster, person, model, backend, *, wire, cases, results, pauses):
    """Hold one conversation. Return its bill, the two rivals' bills, and its breaks."""
    model.reset()
    (card,) = person.says("Hello", model=wire).custom("selection")
    everything, conversation, searched, breaks = card["tokens_unfiltered"], None, set(), 0
    ours = Bill(tokens(model.requests[0].prompt))
    rivals, sizes = [Bill(everything), Bill(SEARCH_TOOL)], [everything, SEARCH_TOOL]

    def rivals_read(added, which=(0, 1)):
        for n in which:
            sizes[n] += added
            rivals[n].request(sizes[n])

    for number, case in enumerate(cases):
        if is_paused := pauses and number and number % PAUSE_EVERY == 0:
            cluster.rows(AGE)
            for bill in (ours, *rivals):
                bill.cached = 0
        text, needed, start = (
            case["messages"][0]["content"],
            [*case["expected"]],
            len(model.requests),
        )
        served = []

        def respond(request, needed=needed, served=served):
            if served[len(backend.hits) :] == []:
                backend.body = next(results)
                served.append(backend.body)
            return next_step(request, needed)

        backend.reset()
        model.respond = respond
        turn = person.says(text, to=conversation, model=wire)
        conversation = turn.conversation
        while turn.approvals:
            turn = person.approves(turn.approvals[0])
        assert turn.ending == "success" and not model.violations, turn.events[-1]

        prompts = [request.prompt for request in model.requests[start - 1 :]]
        for step, (earlier, prompt) in enumerate(pairwise(prompts)):
            ours.request(tokens(prompt), tokens(commonprefix([earlier, prompt])))  # noqa: RUF071
            is_warm = step or (number and not is_paused)
            breaks += bool(is_warm and not prompt.startswith(earlier))
        rivals_read(tokens(text + ANSWER))
        if new := set(case["expected"]) - searched:
            searched |= new
            found = len(new) * FOUND_BY_A_SEARCH * everything / card["permitted"]
            rivals_read(CALL + found, which=[1])
        answers = (json.dumps(body, separators=",:") for body in served[: len(backend.hits)])
        for _ in case["expected"]:
            rivals_read(CALL + tokens(next(answers, "")))
    return ours.total, rivals[0].total, rivals[1].total, breaks


def connect(cluster, model, backend, given):
    for number, document in enumerate(given.catalogues):
        options = ["--base-url", backend.url, "--grant", "desk", "--trust-hints"]
        cluster.command("import_tools", document.resolve(), "--source", f"s{number}", *options)
    if given.profiles:
        cluster.command("import_profiles", given.profiles.resolve())
    models = [
        {"name": wire, "wire": wire, "model": "scripted", "added_tools": WAYS[wire]}
        | {"base_url": model.url + "/v1" * (wire != "anthropic"), "context_tokens": 1_000_000}
        for wire in given.wires
    ]
    (file := cluster.home.path / "site.yaml").write_text(json.dumps({"models": models}))
    cluster.command("apply", file)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="labelled requests, one JSON object a line")
    parser.add_argument("results", type=Path, help="a JSON object whose values are tools' answers")
    parser.add_argument("catalogues", type=Path, nargs="+", help="OpenAPI documents or tool lists")
    parser.add_argument("--profiles", type=Path)
    parser.add_argument("--wires", nargs="+", choices=WAYS, default=list(WAYS))
    given = parser.parse_args()
    cases = map(json.loads, given.cases.read_text().splitlines())
    cases = [case for case in cases if len(case["messages"]) == 1][:40]
    answers = list(json.loads(given.results.read_text()).values())
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Backend() as backend,
        running_cluster(Path(folder), model_url=model.url, SELECTION_TIMEOUT_MS=10_000) as cluster,
    ):
        connect(cluster, model, backend, given)
        site = cluster, cluster.person("alice")[0], model, backend
        print("| Wire | Messages | Pauses | Toolcrib | All tools | Search | Of search | Breaks |")
        print("|---|--:|---|--:|--:|--:|--:|--:|")
        for wire, (length, pauses) in product(given.wires, [(4, False), (20, False), (20, True)]):
            results = cycle(answers)
            bills = [
                converse(
                    *site, wire=wire, cases=cases[at:][:length], results=results, pauses=pauses
                )
                for at in range(0, len(cases) - length + 1, length)
            ]
            ours, everything, search, breaks = map(fmean, zip(*bills, strict=True))
            thousands = " | ".join(f"{bill / 1000:,.0f}" for bill in (ours, everything, search))
            about = f"{wire} | {length} | {'yes' if pauses else 'no'}"
            print(f"| {about} | {thousands} | {ours / search:.2f} | {breaks:g} |", flush=True)


if __name__ == "__main__":
    main()
