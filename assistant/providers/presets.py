"""The address and wire of well-known providers, to start a model's form with."""

from typing import NamedTuple


class Preset(NamedTuple):
    title: str
    wire: str
    base_url: str
    advice: str
    takes_images: bool = True


PRESETS = {
    "anthropic": Preset(
        "Anthropic",
        "anthropic",
        "https://api.anthropic.com",
        "Claude. A key that spans workspaces also needs the header anthropic-workspace-id.",
    ),
    "openai": Preset(
        "OpenAI",
        "openai-responses",
        "https://api.openai.com/v1",
        "GPT, on the Responses wire, which current models need for tools.",
    ),
    "azure": Preset(
        "Azure OpenAI",
        "openai-responses",
        "https://<resource>.openai.azure.com/openai/v1",
        "Put your resource's name in the address. The model is your deployment's name.",
    ),
    "gemini": Preset(
        "Gemini",
        "openai-chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "Google's models, with a key from AI Studio.",
    ),
    "openrouter": Preset(
        "OpenRouter",
        "openai-chat",
        "https://openrouter.ai/api/v1",
        "Many makers' models under one key. Choose one that supports tools.",
    ),
    "mistral": Preset("Mistral", "openai-chat", "https://api.mistral.ai/v1", "Mistral's models."),
    "deepseek": Preset(
        "DeepSeek",
        "openai-chat",
        "https://api.deepseek.com",
        "DeepSeek's models.",
        takes_images=False,
    ),
    "groq": Preset(
        "Groq",
        "openai-chat",
        "https://api.groq.com/openai/v1",
        "Open models. Keep the context size under your plan's tokens a minute.",
    ),
    "ollama": Preset(
        "Ollama",
        "openai-chat",
        "http://localhost:11434/v1",
        "Needs no key. Start it with OLLAMA_CONTEXT_LENGTH=32768: its default is too small. "
        "For a small model, set Added tools to Replace.",
    ),
    "vllm": Preset(
        "vLLM",
        "openai-chat",
        "http://localhost:8000/v1",
        "Start it with --enable-auto-tool-choice and --tool-call-parser, and check the port: "
        "8000 is Toolcrib's default too.",
    ),
    "other": Preset(
        "Another server",
        "openai-chat",
        "",
        "Any OpenAI- or Anthropic-compatible server. Most addresses end in /v1.",
    ),
}
