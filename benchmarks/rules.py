"""The configuration that the benchmarks of a whole site run under."""

import json


def write_site(path, *, source, tools):
    """Write a file for `toolcrib apply`: an assistant, and a rule that withholds no tool."""
    covered = {"tools": [f"source:{source}"]}
    exempt = [t["name"] for t in tools if "repo" not in t["inputSchema"].get("properties", {})]
    team = {"name": "team", "prompt": "Answer as our team's assistant.", "groups": [source]}
    rule = {"name": "own-repository", "arguments": {"repo": {"enum": ["web"]}}, "exempt": exempt}
    path.write_text(json.dumps({"assistants": [team | covered], "rules": [rule | covered]}))
    return str(path)
