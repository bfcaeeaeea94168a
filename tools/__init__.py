"""The registry, and all that happens between a finished call and its result."""

from tools.decorator import File, Progress, ToolError, tool

__all__ = ["File", "Progress", "ToolError", "tool"]
