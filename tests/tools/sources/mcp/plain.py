"""A stdio server of the older revision. It needs no SDK, so it starts at once."""

import json
import os
import sys
import time


def call(name, arguments, meta):
    if name == "freeze":
        time.sleep(60)
    if name == "flood":
        return {"content": [{"type": "text", "text": "x" * 500_000}]}
    if name == "crash":
        with open(arguments["note"], "a") as note:
            note.write("ran\n")
        os._exit(1)
    seen = {"pid": os.getpid(), "environment": dict(os.environ), "meta": meta}
    return {"content": [{"type": "text", "text": json.dumps(seen)}]}


def reply(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        return {"result": {"protocolVersion": "2025-11-25", **about}}
    if method == "tools/list":
        return {"result": {"tools": []}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments"), params.get("_meta"))}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    print("Starting up", flush=True)  # Many servers log to stdout by mistake.
    for message in map(json.loads, sys.stdin):
        if message.get("params", {}).get("name") == "say":  # Exactly these bytes.
            said = bytes.fromhex(message["params"]["arguments"]["hex"])
            os.write(1, said.replace(b"ID", b"%d" % message["id"]) + b"\n")
        elif "id" in message:
            answer = reply(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
