"""Settings, one module a topic. docs/settings.md describes the environment variables."""

from assistant.site.settings.accounts import *
from assistant.site.settings.api import *
from assistant.site.settings.approvals import *
from assistant.site.settings.attachments import *
from assistant.site.settings.base import *
from assistant.site.settings.credentials import *
from assistant.site.settings.limits import *
from assistant.site.settings.operations import *
from assistant.site.settings.providers import *
from assistant.site.settings.schedule import *
from assistant.site.settings.selection import *
from assistant.site.settings.sources import *
from assistant.site.settings.traces import *
