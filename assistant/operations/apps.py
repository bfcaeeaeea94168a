from importlib import import_module

from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "assistant.operations"

    def ready(self) -> None:
        import_module("assistant.site.celery")  # So that every `shared_task` finds the broker.
        import_module("assistant.operations.checks")
