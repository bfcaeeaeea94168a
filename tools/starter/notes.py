import re
from typing import Annotated

from django.contrib.postgres.search import SearchQuery, SearchRank, SearchVector
from django.db.models import Q
from pydantic import Field

from tools import tool
from tools.db import storable
from tools.models import Note, User

SHOWN = 20


@tool
def remember_note(text: Annotated[str, Field(min_length=1, max_length=2000)], user: User) -> str:
    """Save a note, fact or preference that the user asks you to remember for later conversations.

    Args:
        text: The note, worded so that it makes sense on its own.
    """
    Note.objects.create(user=user, text=storable(text))
    return "Saved. The user can read and delete their notes under Saved notes, in their menu."


@tool(read_only=True)
def recall_notes(user: User, query: Annotated[str, Field(max_length=500)] | None = None) -> str:
    """Look up the notes, facts and preferences that the user asked you to remember earlier.

    Args:
        query: Words to look for. Leave it out for the latest notes.
    """
    notes = Note.objects.filter(user=user).order_by("-created")
    heading = "The latest notes:"
    if words := re.findall(r"[^\W_]+", query or ""):
        wanted = SearchQuery(" | ".join(words), search_type="raw", config="english")
        ranked = notes.annotate(rank=SearchRank(SearchVector("text", config="english"), wanted))
        # The second test finds words in scripts that are written without spaces.
        matches = ranked.filter(Q(rank__gt=1e-6) | Q(text__icontains=" ".join(words)))
        if matches.exists():
            heading, notes = "The best matches:", matches.order_by("-rank", "-created")
        else:
            heading = f"No note has those words. {heading}"
    lines = [f"- {note.created:%Y-%m-%d}: {note.text}" for note in notes[:SHOWN]]
    return "\n".join([heading, *lines]) if lines else "The user has no notes."
