"""What a local model is sent differently from a hosted one."""

from assistant.embedded.model import LocalEndpoint, publish


def test_its_messages_are_bare_and_all_that_is_fixed_comes_first(alice, model, settings):
    settings.TOOLCRIB_MODELS = ["local:small.gguf", "openai-chat:scripted"]
    settings.TOOLCRIB_HOME.folder("run")
    publish(settings.TOOLCRIB_HOME, "small.gguf", LocalEndpoint(f"{model.url}/v1", "key"))
    alice.prefers(time_zone="Etc/GMT+5")

    first = alice.says("Hello")
    alice.says("Again", to=first.conversation)
    alice.says("And you?", to=first.conversation, model="openai-chat:scripted")

    _, local, hosted = model.requests
    system = local.body["messages"][0]["content"]
    assert local.texts("user") == ["Hello", "Again"]
    assert "Today is" in system and system.endswith("Etc/GMT+5.")
    assert local.body["tools"][0]["function"]["name"] == "run_code"
    assert "".join(hosted.texts("user")).count("[Sent on") == 3
