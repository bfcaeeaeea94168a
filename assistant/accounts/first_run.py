"""What every start does after migrating."""

from assistant.accounts.links import invite
from assistant.accounts.users import add_user
from tools.models import User

FIRST_ADMIN = "admin"
STARTER_GROUP = "starter"


def set_up() -> str:
    """Create the first admin. Returns what to print: a fresh link, until they have signed in."""
    if not User.objects.exists():
        add_user(name=FIRST_ADMIN, groups=[STARTER_GROUP], admin=True)
    admin = User.objects.filter(username=FIRST_ADMIN, is_active=True, last_login=None).first()
    return invite(user=admin) if admin else ""
