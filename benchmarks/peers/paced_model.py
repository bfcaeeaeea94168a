"""A Chat Completions server that writes at a set pace and stamps each token as it sends it.

The user's message ends in an order such as `[chunks=200 gap=0.02 call=get_me]`. The first token
of the last reply says when the request arrived. Any path but the model's answers as a tool.
Usage: python paced_model.py PORT
"""

import asyncio
import re
import sys
import time

import orjson
import uvloop

ORDER = re.compile(rb"\[chunks=(\d+) gap=([\d.]+) call=([\w-]*)\]")
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "paced"}
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
ANSWER = orjson.dumps({"object": "list", "data": [{"id": "paced", "object": "model"}]})


def chunked(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def delta(content: dict[str, object], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": content, "finish_reason": finish}
    return chunked(b"data: %b\n\n" % orjson.dumps(HEAD | {"choices": [choice]}))


def ending(finish: str) -> bytes:
    usage = {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200}
    last = b"data: %b\n\ndata: [DONE]\n\n" % orjson.dumps(HEAD | {"choices": [], "usage": usage})
    return delta({}, finish) + chunked(last) + chunked(b"")


async def reply(body: bytes, arrived: int, writer: asyncio.StreamWriter) -> None:
    chunks, gap, tool = ORDER.findall(body)[-1]
    writer.write(STREAM + delta({"role": "assistant", "content": ""}))
    if tool and b'"tool_call_id"' not in body:
        function = {"name": tool.decode(), "arguments": "{}"}
        call = {"index": 0, "id": "call12345", "type": "function", "function": function}
        return writer.write(delta({"tool_calls": [call]}) + ending("tool_calls"))
    writer.write(delta({"content": f"A{arrived}Z "}))
    start = time.monotonic()
    for number in range(1, int(chunks)):
        await asyncio.sleep(start + number * float(gap) - time.monotonic())
        if writer.is_closing():
            return
        writer.write(delta({"content": f"T{time.monotonic_ns()}Z "}))
    writer.write(ending("stop"))


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while not writer.is_closing():
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            if b"/chat/completions" in head:
                await reply(body, time.monotonic_ns(), writer)
            else:
                headers = b"Content-Type: application/json\r\nContent-Length: %d" % len(ANSWER)
                writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (headers, ANSWER))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
