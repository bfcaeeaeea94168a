"""Turns the admin's links to pages that the viewer may not open into plain text.

It works on the finished page, because list columns and Django's own read-only relations make
their links without knowing the viewer. It only tidies: each page checks permissions itself.
"""

import re
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.decorators import decorator_from_middleware

# What follows a list's address in a link to that list or to one of its rows.
_LIST_OR_ROW = r'(?:(?:\?|\d+/|[-0-9a-f]{36}/)[^"]*)?'


def _closed_lists(request: HttpRequest) -> list[str]:
    return [
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for model in apps.get_models()
        if admin.site.is_registered(model)
        and not admin.site.get_model_admin(model).has_view_or_change_permission(request)
    ]


class _ClosedLinks:
    def __init__(self, get_response: Any, *args: Any, **kwargs: Any) -> None:
        """Ignore `get_response`, since Django's middleware decorator calls the view itself."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        is_page = not response.streaming and "text/html" in response.get("Content-Type", "")
        if is_page and (closed := "|".join(map(re.escape, _closed_lists(request)))):
            link = rf'<a href="(?:{closed}){_LIST_OR_ROW}">([^<]*)</a>'
            response.content = re.sub(link, r"\1", response.text)
        return response


without_closed_links = decorator_from_middleware(_ClosedLinks)
