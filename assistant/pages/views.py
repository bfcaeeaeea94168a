"""The chat page and the inbox. All that they show or change goes through the public API."""

from pathlib import Path
from typing import cast
from uuid import UUID

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from rest_framework.request import Request

from assistant.api.base import user_of
from assistant.api.formats import FastJSONRenderer
from assistant.api.limits import LimitedView
from assistant.api.serializers import AllBranchesSerializer
from assistant.attachments.downloads import as_download, zipped
from assistant.conversations.access import access_conversation
from assistant.conversations.export import as_markdown
from assistant.providers.available import all_models, permitted_models
from tools.calls.inbox import count_to_decide
from tools.models import User
from tools.permissions import permitted_tools
from tools.results.storage import items_in

_SCRIPTS = (Path(__file__).parents[1] / "static/toolcrib").glob("*.js")
MODULES = [script.name for script in sorted(_SCRIPTS) if script.stem not in ("theme", "inbox")]
MODULES.append("vendor/markdown-it.js")
ADMINS_NAMED = 3

# What an empty conversation suggests, by the tool that it needs.
SUGGESTIONS = {
    "world_clock": ("Watch a tool run", "What's the time in Tokyo?"),
    "do_arithmetic": ("Get an exact answer", "What is 17.5% of 2,340?"),
    "remember_note": ("Approve a change first", "Remember that stand-up is at 9:30."),
    "": ("Just ask", "Compare CSV and Parquet in a table."),
}


@never_cache
@login_required
def chat(request: HttpRequest, conversation_id: UUID | None = None) -> HttpResponse:
    user = cast(User, request.user)
    may_connect = user.has_admin_access and user.has_perm("assistant.add_connectedmodel")
    is_stuck = all(model.problem for model in permitted_models(user))
    is_first_step = is_stuck and may_connect and not conversation_id
    if is_first_step and all(model.problem and not model.is_starting for model in all_models()):
        return redirect("admin:assistant_connectedmodel_add")
    tools = permitted_tools(user).tools
    context = {
        "suggestions": [pair for tool, pair in SUGGESTIONS.items() if not tool or tool in tools],
        "modules": MODULES,
        "waiting": count_to_decide(user),
        "most_files": settings.TOOLCRIB_MAX_ATTACHMENTS,
        "most_file_bytes": settings.TOOLCRIB_MAX_ATTACHMENT_BYTES,
        "most_bytes": settings.TOOLCRIB_MAX_REQUEST_MB * 10**6,
        "may_connect": may_connect,
        "keeps_writes": settings.TOOLCRIB_KEEP_WRITES,
        "whom_to_ask": _admins() if is_stuck else [],
    }
    return render(request, "chat/page.html", context)


@never_cache
@login_required
def inbox(request: HttpRequest) -> HttpResponse:
    return render(request, "chat/inbox.html")


@never_cache
@login_required
def routines(request: HttpRequest) -> HttpResponse:
    return render(request, "chat/routines.html")


@never_cache
@login_required
def shared(request: HttpRequest, share_id: UUID) -> HttpResponse:
    return render(request, "chat/shared.html", {"share_id": share_id})


def _admins() -> list[str]:
    admins = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")[:ADMINS_NAMED]
    return [admin.get_full_name() or admin.username for admin in admins]


class ExportView(LimitedView):
    schema = None

    def get(self, request: Request, conversation_id: UUID) -> HttpResponseBase:
        conversation = access_conversation(user_of(request), conversation_id)
        name = slugify(conversation.title[:60], allow_unicode=True) or "conversation"
        if "files" in request.query_params:
            items = list(items_in(conversation.pk).order_by("kind", "number"))
            whole = AllBranchesSerializer(conversation).data
            texts = {
                "conversation.md": as_markdown(conversation),
                "conversation.json": bytes(FastJSONRenderer().render(whole)).decode(),
            }
            return as_download(
                zipped(texts, items),
                name=f"{name}.zip",
                media_type="application/zip",
                in_memory=2 * sum(map(len, texts.values())),  # Once more in the zip file.
            )
        return HttpResponse(
            as_markdown(conversation),
            content_type="text/markdown; charset=utf-8",
            headers={"Content-Disposition": content_disposition_header(True, f"{name}.md")},
        )
