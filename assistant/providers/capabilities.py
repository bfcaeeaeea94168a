"""What is known of each model: its limits, its prices, and whether it can be tried now."""

import logging
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from django.conf import settings

from assistant.providers.endpoints import endpoint_of
from assistant.providers.reply import ProviderError, Usage

logger = logging.getLogger(__name__)

UNKNOWN_CONTEXT_TOKENS = 128_000
OPENAI_MAX_TOOLS = 128
ANTHROPIC_MAX_TOOLS = 512  # Ours: Anthropic states no limit.


class ModelInfo(NamedTuple):
    max_tools: int
    context_tokens: int
    takes_media: bool  # Images and PDFs.


class PriceListEntry(NamedTuple):
    context_tokens: int | None = None
    price: Callable[[Usage], Decimal] | None = None


def model_info(model: str) -> ModelInfo:
    is_local = model.startswith("local:")
    is_text_only = (
        is_local or "deepseek" in model.lower() or model in settings.TOOLCRIB_TEXT_ONLY_MODELS
    )
    stated = settings.LLAMA_ARG_CTX_SIZE if is_local else settings.TOOLCRIB_CONTEXT_TOKENS
    return ModelInfo(
        max_tools=ANTHROPIC_MAX_TOOLS if model.startswith("anthropic:") else OPENAI_MAX_TOOLS,
        context_tokens=stated or _price_list_entry(model).context_tokens or UNKNOWN_CONTEXT_TOKENS,
        takes_media=not is_text_only,
    )


def cost_of(model: str, usage: Usage) -> Decimal | None:
    """In US dollars at list prices. None if the model has no known price."""
    price = _price_list_entry(model).price
    return price(usage) if price else None


def model_problem(model: str) -> str:
    """What to do before this model can be tried, or nothing."""
    try:
        endpoint_of(model)
    except ProviderError as error:
        return str(error)
    return ""


def load_prices() -> None:
    """The price list takes half a second to import, so a worker calls this as it starts."""
    for model in settings.TOOLCRIB_MODELS:
        _price_list_entry(model)


@cache
def _price_list_entry(model: str) -> PriceListEntry:
    kind, _, name = model.partition(":")
    if kind == "local":
        return PriceListEntry(price=lambda usage: Decimal(0))
    import genai_prices

    # A host that the list doesn't know is taken for a gateway, which charges the maker's price.
    for url in (None if model_problem(model) else endpoint_of(model).base_url, None):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=url)
            break
        except LookupError:
            continue
    else:
        logger.info("No price is known for %s, so its turns will show no cost.", model)
        return PriceListEntry()

    def price(usage: Usage) -> Decimal:
        cached = usage.cached_tokens + usage.cache_write_tokens
        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, cached),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        return found.model.calc_price(counts, found.provider).total_price

    return PriceListEntry(found.model.context_window, price)
