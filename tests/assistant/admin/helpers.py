from django.contrib.auth.models import Permission
from django.test import Client

from assistant.accounts.users import add_user


def browser_of(user):
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def staff_with(*codenames):
    user = add_user(name="clerk")
    user.is_staff = True
    user.save()
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    return browser_of(user)


def forms_on(page):
    """A change page's own form, and those of its inlines."""
    forms = [page.context["adminform"].form]
    for inline in page.context["inline_admin_formsets"]:
        forms += [inline.formset.management_form, *inline.formset.forms]
    return forms


def submit(client, url, /, **changes):
    """Open a change form and save it as a browser would, with CRLF in text areas."""
    forms = forms_on(client.get(url))
    values = {field.html_name: field.value() for form in forms for field in form} | changes
    data = {
        name: value.replace("\n", "\r\n") if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None and value is not False
    }
    return client.post(url, data)


def act(client, url, action, rows, **answers):
    data = {"action": action, "_selected_action": [row.pk for row in rows]}
    return client.post(url, data | answers | ({"answered": "1"} if answers else {}))
