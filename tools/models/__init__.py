from tools.models.allowance import Allowance
from tools.models.budget import Budget, Spend
from tools.models.call import Call
from tools.models.credential import Credential, KeyFingerprint, PersonalSecret
from tools.models.following import follow_edits
from tools.models.note import Note
from tools.models.policy import Assistant, Rule
from tools.models.sign_on import SignOn
from tools.models.source import DeletedSource, Source, SourceChange, SyncState
from tools.models.stored import StoredItem
from tools.models.tool import DeletedTool, RegistryVersion, Tool
from tools.models.user import User
from tools.models.warming import WarmingCount
from tools.models.workspace import Channel, Workspace

__all__ = [
    "Allowance",
    "Assistant",
    "Budget",
    "Call",
    "Channel",
    "Credential",
    "DeletedSource",
    "DeletedTool",
    "KeyFingerprint",
    "Note",
    "PersonalSecret",
    "RegistryVersion",
    "Rule",
    "SignOn",
    "Source",
    "SourceChange",
    "Spend",
    "StoredItem",
    "SyncState",
    "Tool",
    "User",
    "WarmingCount",
    "Workspace",
    "follow_edits",
]
