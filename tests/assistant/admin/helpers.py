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


def filled_in(page, /, **changes):
    """What a browser would send for a change page, with CRLF in text areas."""
    values = {field.html_name: field.value() for form in forms_on(page) for field in form} | changes
    return {
        name: value.replace("\n", "\r\n") if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None and value is not False
    }


def submit(client, url, /, **changes):
    """Open a change form and save it."""
    return client.post(url, filled_in(client.get(url), **changes))


def act(client, url, action, rows, **answers):
    data = {"action": action, "_selected_action": [row.pk for row in rows]}
    return client.post(url, data | answers | ({"answered": "1"} if answers else {}))
