from tools.models.call import Call
from tools.models.credential import Credential, KeyFingerprint, PersonalSecret
from tools.models.note import Note
from tools.models.policy import Assistant, Rule
from tools.models.source import Source, SyncState
from tools.models.stored import StoredItem
from tools.models.tool import DeletedTool, RegistryVersion, Tool
from tools.models.user import User
from tools.models.warming import WarmingCount

__all__ = [
    "Assistant",
    "Call",
    "Credential",
    "DeletedTool",
    "KeyFingerprint",
    "Note",
    "PersonalSecret",
    "RegistryVersion",
    "Rule",
    "Source",
    "StoredItem",
    "SyncState",
    "Tool",
    "User",
    "WarmingCount",
]
