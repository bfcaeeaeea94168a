import re

import openai

from assistant.accounts.tokens import create_token

MODEL = "openai-chat:scripted"


def sdk_of(site, user):
    _, secret = create_token(user=user, name="chat", scope="chat")
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{site}/v1", api_key=secret, max_retries=0, http_client=http)


def history(*texts):
    """Messages of the user and of the assistant, in turn."""
    return [
        {"role": "assistant" if number % 2 else "user", "content": text}
        for number, text in enumerate(texts)
    ]


def ask(sdk, *texts, **options):
    """The text of the answer to a history, whether it is streamed or not."""
    request = {"model": MODEL, "messages": history(*texts)} | options
    answer = sdk.chat.completions.create(**request)
    if options.get("stream"):
        return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)
    return answer.choices[0].message.content


def approval_in(answer):
    [approval] = re.findall(r"/approvals/\?call=([\w-]+)", answer)
    return approval


def conversations_of(person):
    return [one["id"] for one in person.http.get("/api/conversations/").json()["results"]]
