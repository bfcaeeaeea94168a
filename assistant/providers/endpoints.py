"""The kinds of model that TOOLCRIB_MODELS takes."""

from assistant.providers.environment import KINDS

__all__ = ["KINDS"]
