"""The tool registry, and everything that checks, approves, runs and logs a tool call."""

from tools.decorator import File, Progress, ToolError, tool

__all__ = ["File", "Progress", "ToolError", "tool"]
