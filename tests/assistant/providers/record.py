"""Record a real server's streams on each wire, for test_recorded.py.

Usage: python -m tests.assistant.providers.record SERVER ADDRESS MODEL

SERVER names the files. ADDRESS is the server's root, without /v1, and must need no key.
"""

import sys
from pathlib import Path

import httpx

STREAMS = Path(__file__).parent / "streams"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "clock", "description": "Get the time in a city."}
WIRES = {  # The path, the field for messages, the field for the output limit, and the tool.
    "anthropic": ("messages", "messages", "max_tokens", TOOL | {"input_schema": SCHEMA}),
    "openai-chat": (
        "chat/completions",
        "messages",
        "max_tokens",
        {"type": "function", "function": TOOL | {"parameters": SCHEMA}},
    ),
    "openai-responses": (
        "responses",
        "input",
        "max_output_tokens",
        {"type": "function", "parameters": SCHEMA} | TOOL,
    ),
}
CASES = {  # The question, the output limit, and whether the tool is offered.
    "call": ("What time is it in Oslo?", 100, True),
    "cut": ("What time is it in Oslo?", 14, True),
    "text": ("Say hello.", 100, False),
}


def main(server, address, model):
    for wire, (path, messages, limit, tool) in WIRES.items():
        for case, (question, tokens, has_tool) in CASES.items():
            body = {"model": model, "stream": True, "temperature": 0, limit: tokens}
            body[messages] = [{"role": "user", "content": question}]
            if has_tool:
                body["tools"] = [tool]
            if wire == "openai-chat":
                body["stream_options"] = {"include_usage": True}
            response = httpx.post(f"{address}/v1/{path}", json=body, timeout=300, trust_env=False)
            file = STREAMS / f"{server}.{wire}.{case}.sse"
            file.write_bytes(response.raise_for_status().content)


if __name__ == "__main__":
    main(*sys.argv[1:])
