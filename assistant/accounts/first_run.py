"""What every start does after migrating."""

from assistant.accounts.links import invite
from assistant.accounts.users import add_user
from tools.importing.python_tools import register_python_tools
from tools.models import User

FIRST_ADMIN = "admin"
STARTER_GROUP = "starter"


def set_up() -> str:
    """Returns what to print: a fresh link for the first admin, until a superuser has signed in."""
    register_python_tools()
    if not User.objects.exists():
        add_user(name=FIRST_ADMIN, groups=[STARTER_GROUP], admin=True)
    admins = User.objects.filter(is_superuser=True, is_active=True)
    if admins.exclude(last_login=None).exists():
        return ""  # What is printed ends up in logs, which more people read.
    admin = admins.filter(username=FIRST_ADMIN).first()
    return invite(user=admin) if admin else ""
