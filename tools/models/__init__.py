from tools.models.call import Call
from tools.models.credential import Credential, KeyFingerprint, PersonalSecret
from tools.models.note import Note
from tools.models.source import Source, SyncState
from tools.models.stored import StoredItem
from tools.models.tool import DeletedTool, RegistryVersion, Tool
from tools.models.user import User
from tools.models.warming import WarmingCount

__all__ = [
    "Call",
    "Credential",
    "DeletedTool",
    "KeyFingerprint",
    "Note",
    "PersonalSecret",
    "RegistryVersion",
    "Source",
    "StoredItem",
    "SyncState",
    "Tool",
    "User",
    "WarmingCount",
]
