from typing import cast
from urllib.parse import parse_qs, urlsplit

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_POST

from tools.connections import accounts
from tools.credentials.personal import client_document_url, save_token
from tools.errors import SourceError
from tools.models import Credential, User


class PasteTokenForm(forms.Form):
    token = forms.RegexField(
        r"\A[ -~]+\Z",
        max_length=16_000,
        strip=True,
        error_messages={
            "required": "Paste a token first.",
            "invalid": "A token is one line of plain ASCII. Copy it again.",
        },
    )


@login_required
@require_GET
@never_cache
def overview(request: HttpRequest) -> HttpResponse:
    connections = accounts.connections_of(cast(User, request.user))
    return render(request, "connections/overview.html", {"connections": connections})


@sensitive_post_parameters()
@login_required
@require_POST
@never_cache
def connect(request: HttpRequest, source_id: int) -> HttpResponse:
    """Save a pasted token, or start an OAuth sign-in, for the source."""
    user = cast(User, request.user)
    credential = accounts.access_credential(user=user, source_id=source_id)
    if credential.kind == Credential.Kind.USER_OAUTH:
        return _start_sign_in(request, credential)
    form = PasteTokenForm(request.POST)
    if not form.is_valid():
        messages.error(request, str(form.errors["token"][0]))
        return redirect("connections")
    try:
        with accounts.changing(credential, user):
            save_token(credential=credential, user=user, token=form.cleaned_data["token"])
        messages.success(request, f"Your token for {credential.source} is saved.")
    except SourceError as error:
        messages.error(request, str(error))
    return redirect("connections")


@login_required
@require_GET
@never_cache
def callback(request: HttpRequest, source_id: int, issuer: str) -> HttpResponse:
    """Finish an OAuth sign-in, when the authorization server redirects the user back."""
    user = cast(User, request.user)
    credential = accounts.access_credential(user=user, source_id=source_id)
    if credential.kind != Credential.Kind.USER_OAUTH:
        raise Http404
    from tools.credentials import oauth

    url, browser = request.build_absolute_uri(), str(request.session.session_key)
    try:
        with accounts.changing(credential, user):
            async_to_sync(oauth.finish)(credential, user, url=url, browser=browser)
        messages.success(request, f"{credential.source} is connected.")
    except SourceError as error:
        messages.error(request, str(error))
    return redirect("connections")


@login_required
@require_POST
def disconnect(request: HttpRequest, source_id: int) -> HttpResponse:
    user = cast(User, request.user)
    credential = accounts.access_credential(user=user, source_id=source_id)
    with accounts.changing(credential, user):
        revoked = accounts.disconnect(credential=credential, user=user)
    rest = "" if revoked else " Your token is deleted here; you can also revoke it at the service."
    messages.success(request, f"{credential.source} is disconnected.{rest}")
    return redirect("connections")


@require_GET
def client_document(request: HttpRequest, source_id: int) -> HttpResponse:
    """Serve the public OAuth client-id metadata document for a source."""
    if not (url := client_document_url(source_id)):
        raise Http404
    about = {
        "client_id": url,
        "client_name": "Toolcrib",
        "redirect_uris": [f"{url.removesuffix('client.json')}callback/cimd/"],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    return JsonResponse(about)


def _start_sign_in(request: HttpRequest, credential: Credential) -> HttpResponse:
    """Start an OAuth sign-in, and show its link so that the user sees the host first."""
    from tools.credentials import oauth

    base = request.build_absolute_uri(reverse("connections"))
    try:
        url = async_to_sync(oauth.start)(
            credential,
            cast(User, request.user),
            callback=f"{base}{credential.source_id}/callback/{{issuer_hash}}/",
            browser=str(request.session.session_key),
        )
    except SourceError as error:
        messages.error(request, str(error))
        return redirect("connections")
    parts = urlsplit(url)
    context = {"credential": credential, "url": url, "host": parts.netloc}
    context["redirect_uri"] = parse_qs(parts.query)["redirect_uri"][0]
    return render(request, "connections/sign_in.html", context)
