"""The registry, and all that happens between a finished call and its result."""

from tools.decorator import ToolError, tool

__all__ = ["ToolError", "tool"]
