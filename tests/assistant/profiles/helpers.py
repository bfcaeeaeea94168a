import json

from tests.support.model import Script


def asked_in(request):
    lines = request.texts("user")[0].splitlines()
    return [json.loads(line)["name"] for line in lines if line.startswith("{")]


def profile(name, **fields):
    return json.dumps({"tool": name, "use": 2, "requests": [f"ask for {name}"]} | fields)


def answer(request, *, without=()):
    return Script(text="\n".join(profile(n) for n in asked_in(request) if n not in without))
