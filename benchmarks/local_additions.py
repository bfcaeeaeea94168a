"""Whether a local model calls a tool that arrives in mid-conversation, as text or declared.

Usage: python -m benchmarks.local_additions FILE.gguf

Each case follows one finished exchange, and needs one of three tools that the model didn't have.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import django

# A tool, what it does, its one argument, a request for it, and what the argument must contain.
CASES = [
    ("get_weather", "Get a city's weather.", "city", "Is it raining in Bergen?", "Bergen"),
    ("find_invoices", "List a client's invoices.", "client", "Show Globex's invoices", "Globex"),
    ("close_ticket", "Close a support ticket.", "ticket", "Close ticket OPS-41", "OPS-41"),
    ("track_parcel", "Say where a parcel is.", "code", "Where is parcel ZX881?", "ZX881"),
    ("stock_level", "Count a part's stock.", "part", "How many M4 bolts are left?", "M4"),
    ("book_room", "Book a meeting room.", "room", "Book the Orion room for me", "Orion"),
    ("find_person", "Look up a colleague.", "name", "What's Priya's phone number?", "Priya"),
    ("list_branches", "List a repository's branches.", "repo", "Branches in shop?", "shop"),
    ("restart_service", "Restart a service.", "service", "Please restart nginx", "nginx"),
    ("share_price", "Get a share's price.", "symbol", "What is NVDA trading at?", "NVDA"),
    ("search_wiki", "Search the team's wiki.", "query", "Search the wiki for VPN", "VPN"),
    ("order_status", "Get an order's status.", "order", "Has order 7731 shipped?", "7731"),
]


def compare(base_url: str, key: str) -> None:
    from assistant.models.policy import DEFAULT_SYSTEM_PROMPT
    from assistant.providers import client, http
    from assistant.providers.model import ChatModel, key_headers
    from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, UserMessage
    from assistant.providers.reply import Reply
    from tools.schemas.spec import ToolSpec

    def spec(name: str, description: str, argument: str, *_: str) -> ToolSpec:
        fields = {"properties": {argument: {"type": "string"}}, "required": [argument]}
        return ToolSpec(name, description, {"type": "object"} | fields)

    headers = key_headers("openai-chat", key) | {"Connection": "close"}
    options = {"temperature": 0, "max_tokens": 80}
    model = ChatModel("local", "openai-chat", "local", base_url, key, headers, options)
    model = replace(model, is_local=True)
    clock = spec("city_clock", "Get the time in a city.", "city")
    earlier = [
        UserMessage("What's the time in Tokyo?"),
        AssistantMessage(
            "", calls=[PastCall(uuid4(), clock.name, '{"city":"Tokyo"}', "14:05", False)]
        ),
        AssistantMessage("It is 14:05 in Tokyo."),
    ]
    for way in ("text", "replace"):
        right = uncached = 0
        for number, (name, _, _, request, value) in enumerate(CASES):
            new = [spec(*case) for case in CASES[number // 3 * 3 :][:3]]
            declared, added = ([clock], new) if way == "text" else ([clock, *new], [])
            messages = [*earlier, UserMessage(request, added_tools=added)]
            prompt = Prompt(model, DEFAULT_SYSTEM_PROMPT, declared, messages, "")
            prompt, reply = replace(prompt, may_add_tools=way == "text"), Reply()
            http.run_sync(client.stream_reply(prompt, reply))
            calls = [(draft.name, draft.text) for draft in reply.drafts]
            right += any(called == name and value in text for called, text in calls)
            uncached += reply.usage.input_tokens - reply.usage.cached_tokens
            print(f"  {request} {calls or reply.text!r}", flush=True)
        print(f"{way}: {right} of {len(CASES)} right, {uncached:,} tokens read afresh", flush=True)


def main(weights: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DJANGO_SETTINGS_MODULE="assistant.site.settings", TOOLCRIB_HOME=folder)
        django.setup()
        from assistant.embedded.home import Home
        from assistant.embedded.llama import Llama

        llama = Llama(Home(Path(folder)), "llama", Path(weights).resolve())
        try:
            llama.start()
            compare(*llama.endpoint)
        finally:
            llama.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
