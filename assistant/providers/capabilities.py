"""Lookups by name, for callers that don't hold a `ChatModel` yet."""

from assistant.providers.environment import environment_model, environment_models

load_prices = environment_models


def model_problem(model: str) -> str:
    return environment_model(model).problem
