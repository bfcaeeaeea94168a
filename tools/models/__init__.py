from tools.models.call import Call
from tools.models.source import Source
from tools.models.tool import RegistryVersion, Tool
from tools.models.user import User

__all__ = ["Call", "RegistryVersion", "Source", "Tool", "User"]
