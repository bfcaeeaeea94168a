"""The admin site: its sign-in, and its pages arranged by task and not by package."""

from typing import Any

from django.contrib import admin
from django.contrib.admin import apps
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from assistant.site.admin_links import without_closed_links

# Each section's pages, by model name, with a line for the index and for an empty list.
SECTIONS = {
    "Tools": {
        "Source": "Connect an MCP server, an OpenAPI service or one endpoint.",
        "Tool": "Edit, grant, limit and try each tool.",
        "Profile": "How people ask for each tool, as a model or an admin wrote it.",
        "Playground": "See which tools a message would be sent with.",
    },
    "Activity": {
        "Dashboard": "Time, tokens, cost and warming.",
        "Call": "Who ran what, with which arguments, and at what price.",
        "Routine": "What runs on a schedule or by webhook, and for whom. Pause any of it.",
        "SelectionReport": "Ranks of called tools, fallbacks and misses.",
    },
    "People": {
        "User": "Invite people, and see what each may use and why.",
        "Group": "The usual way to grant tools.",
        "Token": "Revoke anyone's token.",
    },
    "Policy": {
        "ConnectedModel": "Connect a provider, test it, and say who may use it.",
        "Assistant": "A prompt, a model and a set of tools for a team.",
        "SystemPrompt": "What the model is told in every conversation.",
        "Rule": "Limit a group's arguments, or require a second approver.",
        "Allowance": "Let a group make certain calls without asking.",
        "RoutinePolicy": "Everyone, or only certain groups.",
        "Destination": "Channels and mailboxes that people can have their notices sent to.",
        "Budget": "Monthly caps for users and groups.",
    },
}


class Site(admin.AdminSite):
    site_header = site_title = "Toolcrib"
    index_title = "Administration"

    def get_urls(self) -> list[Any]:
        """Register the admin's pages and return their URLs.

        Registering this late spares management commands from importing them.
        """
        admin.autodiscover()
        return super().get_urls()

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        return super().admin_view(without_closed_links(view), cacheable)

    def has_permission(self, request: Any) -> bool:
        """Whether the user may open the admin: active staff, or a member of a group with rights."""
        return bool(request.user.is_active and request.user.has_admin_access)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Send people to allauth's sign-in page, since the admin's own form has no throttling."""
        from allauth.account.decorators import secure_admin_login

        if self.has_permission(request):
            return redirect("admin:index")
        response: HttpResponse = secure_admin_login(super().login)(request, extra_context)
        return response

    def autocomplete_view(self, request: HttpRequest) -> Any:
        from tools.admin.base import PickerView

        return PickerView.as_view(admin_site=self)(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        by_package = super().get_app_list(request, app_label)
        pages = {page["object_name"]: page for app in by_package for page in app["models"]}
        sections = {
            title: [pages.pop(name) | {"about": about[name]} for name in about if name in pages]
            for title, about in SECTIONS.items()
        }
        return [
            {"name": title, "app_label": title.lower(), "models": models}
            for title, models in (sections | {"More": list(pages.values())}).items()
            if models
        ]


class Config(apps.SimpleAdminConfig):
    default_site = "assistant.site.admin.Site"
