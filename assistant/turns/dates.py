"""How a model is told the date."""

import re
from dataclasses import replace
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils import timezone

from assistant.providers.prompt import Prompt, UserMessage
from tools.models import User

_LINE = re.compile(r"\[Sent on (?P<day>.+?) at [\d:]+, in the user's time zone, (?P<zone>.+?)\.\]")


def date_line(user: User) -> str:
    """The line that follows a message. It is stored, so that it never changes a cached prefix."""
    zone = user.time_zone or settings.TIME_ZONE
    now = timezone.now().astimezone(ZoneInfo(zone))
    return f"[Sent on {now:%A %Y-%m-%d at %H:%M}, in the user's time zone, {zone}.]"


def with_date_in_system(prompt: Prompt) -> Prompt:
    """Take the date lines from the messages, and end the system prompt with the last one's day.

    A small model takes a dated message for a record of the past, and is less likely to act on it.
    The time of day is left out, since it would empty the cache every minute.
    """
    today, messages = "", []
    for message in prompt.messages:
        if isinstance(message, UserMessage) and (line := _LINE.match(message.context)):
            today = f"\n\nToday is {line['day']}, in the user's time zone, {line['zone']}."
            message = message._replace(context=message.context[line.end() :].strip())
        messages.append(message)
    return replace(prompt, system=prompt.system + today, messages=messages)
