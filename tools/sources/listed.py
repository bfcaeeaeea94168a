"""The entries of an MCP `tools/list` result, whether they come from a server or a file."""

from typing import Any

from tools.sources import ListedTool, Listing


def from_mcp(entries: list[Any]) -> Listing:
    listing = Listing([], {})
    for position, entry in enumerate(entries, 1):
        if isinstance(entry, dict) and isinstance(entry.get("name"), str) and entry["name"]:
            listing.tools.append(_listed(entry))
        else:
            listing.skipped[f"entry {position}"] = "It has no name."
    return listing


def _listed(entry: dict[str, Any]) -> ListedTool:
    hints = entry["annotations"] if isinstance(entry.get("annotations"), dict) else {}
    # Lists written for a provider's API use the other two. Ignoring them would skip validation.
    schemas = (entry.get(key) for key in ("inputSchema", "input_schema", "parameters"))
    is_open = hints.get("openWorldHint")
    return ListedTool(
        name=entry["name"],
        description=str(entry.get("description") or entry.get("title") or hints.get("title") or ""),
        input_schema=next((s for s in schemas if s is not None), {"type": "object"}),
        binding={},
        read_only_hint=hints.get("readOnlyHint") is True,
        open_world_hint=is_open if isinstance(is_open, bool) else None,
    )
