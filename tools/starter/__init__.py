"""The tools that a new installation starts with. They use the same decorator as anyone's."""

from tools.starter import arithmetic, clock, notes

__all__ = ["arithmetic", "clock", "notes"]
