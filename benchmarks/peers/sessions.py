"""Signs in many users, and prints the headers that each one's page sends. For `toolcrib shell`."""

import json

from django.test import Client

from assistant.accounts.users import add_user

USERS, CSRF = 100, "0" * 32

pages = []
for number in range(USERS):
    user, browser = add_user(name=f"load{number}", groups=["all"]), Client()
    browser.force_login(user)
    cookie = f"sessionid={browser.cookies['sessionid'].value}; csrftoken={CSRF}"
    pages.append({"Cookie": cookie, "X-CSRFToken": CSRF, "X-Toolcrib-User": str(user.pk)})
print(json.dumps(pages))
