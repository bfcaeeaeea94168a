"""Token counts, which OpenAI's two wires give in one shape under different names."""

from assistant.providers.formats.wire import Json
from assistant.providers.reply import Usage


def usage_from(counts: Json, *, sent: str, written: str) -> Usage:
    details = counts.get(f"{sent}_details") or {}
    read = int(counts.get(sent) or 0)
    # xAI and Gemini bill reasoning as output, but count it only in the total.
    output = max(int(counts.get(written) or 0), int(counts.get("total_tokens") or 0) - read)
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    return Usage(read, int(cached or 0), int(details.get("cache_write_tokens") or 0), output)
