from tools.models.call import Call
from tools.models.credential import Credential, PersonalSecret
from tools.models.source import Source
from tools.models.tool import RegistryVersion, Tool
from tools.models.user import User
from tools.models.warming import WarmingCount

__all__ = [
    "Call",
    "Credential",
    "PersonalSecret",
    "RegistryVersion",
    "Source",
    "Tool",
    "User",
    "WarmingCount",
]
