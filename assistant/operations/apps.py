import sys
from importlib import import_module

from django.apps import AppConfig

from assistant.operations.traces import SkipRedisMetrics


class OperationsConfig(AppConfig):
    name = "assistant.operations"

    def ready(self) -> None:
        sys.meta_path.insert(0, SkipRedisMetrics())
        import_module("assistant.site.celery")  # So that every `shared_task` finds the broker.
        import_module("assistant.operations.checks")
