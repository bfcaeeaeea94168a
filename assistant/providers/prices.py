"""Models' list prices and context sizes, from the installed genai-prices package."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple

from yarl import URL

from assistant.providers.reply import Usage

Price = Callable[[Usage], Decimal]  # In US dollars.
# Models whose weights are not published, so that a server nearby can only be a gateway to them.
_HOSTED_ONLY = re.compile(r"claude-|gpt-\d|o\d|gemini-|grok-[3-9]")
_PRIVATE_NAME = re.compile(r"[^.]+|.+\.(localhost|local|internal|lan|svc|home\.arpa)")


class PriceListEntry(NamedTuple):
    context_tokens: int | None = None
    price: Price | None = None


def free(usage: Usage) -> Decimal:
    return Decimal(0)


def stated_price(uncached: Decimal, cached: Decimal, output: Decimal) -> Price:
    """Build a price function from rates in US dollars for a million tokens."""

    def price(usage: Usage) -> Decimal:
        uncached_tokens = max(usage.input_tokens - usage.cached_tokens, 0)
        read = uncached_tokens * uncached + usage.cached_tokens * cached
        return (read + usage.output_tokens * output) / 1_000_000

    return price


def load_price_list() -> None:
    """Import the price list at startup, so that no request waits half a second for it."""
    price_list_entry("any", "")


@lru_cache(maxsize=1024)
def price_list_entry(model_id: str, base_url: str) -> PriceListEntry:
    """Look up a model's context size and price. Either is None if it is unknown."""
    import genai_prices

    # A host that the list doesn't know is taken for a gateway, which charges the maker's price.
    for url in (base_url or None, None):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), model_id, provider_api_url=url)
            break
        except LookupError:
            continue
    else:
        return PriceListEntry()
    if _is_private(base_url) and not _HOSTED_ONLY.match(found.model.id):
        return PriceListEntry(found.model.context_window)  # Its maker charges nothing for this.

    def price(usage: Usage) -> Decimal:
        if usage.cost is not None:
            return usage.cost
        cached = usage.cached_tokens + usage.cache_write_tokens
        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, cached),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        return found.model.calc_price(counts, found.provider).total_price

    return PriceListEntry(found.model.context_window, price)


def _is_private(url: str) -> bool:
    """Return whether a URL's host is this machine or one on a private network."""
    host = URL(url).host or ""
    with suppress(ValueError):
        return not ip_address(host).is_global
    return bool(_PRIVATE_NAME.fullmatch(host))
