"""The page where a person agrees to let a client use their tools."""

import re
from typing import Any, cast
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.contrib.auth.mixins import LoginRequiredMixin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import View
from oauth2_provider.exceptions import OAuthToolkitError
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.views.mixins import OAuthLibMixin
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import InvalidClientIdError

from assistant.accounts.forms import assistant_choices
from assistant.accounts.tokens import assistant_id_for
from assistant.models import Token
from assistant.oauth.addresses import destination_of, is_this_site
from assistant.oauth.grants import name_of
from tools.models import User

UNKNOWN_CLIENT = (
    "Toolcrib doesn't know this client. Its registration has lapsed, or its description could not "
    "be fetched from a public address. Remove Toolcrib from the client, and add it again."
)


class FaultyRequest(Exception):
    """The client's request can't be put to the person. The message says why."""


class ConsentForm(forms.Form):
    assistant = forms.CharField(required=False, label="Which tools may it use?", label_suffix="")

    def __init__(self, data: Any, *, user: User) -> None:
        super().__init__(data)
        self.user, self.choices = user, assistant_choices(user)
        self.fields["assistant"].widget = forms.Select(choices=self.choices)

    def clean(self) -> dict[str, Any]:
        name = self.cleaned_data.get("assistant", "")
        return {"assistant_id": assistant_id_for(self.user, name=name, scope=Token.Scope.TOOLS)}


class ConsentView(LoginRequiredMixin, OAuthLibMixin, View):  # type: ignore[misc]
    """Shows who is asking and where the code will go, and sends the person's answer there.

    It asks every time, and never redirects by itself, since anyone can register any address.
    """

    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            asked = self._validated(request)
        except FaultyRequest as error:
            problem = {"title": "This client can't be connected", "detail": str(error)}
            return render(request, "error.html", problem, status=400)
        form = ConsentForm(request.POST or None, user=cast(User, request.user))
        if "deny" in request.POST:
            return _denial(asked)
        if "allow" in request.POST and form.is_valid():
            # The toolkit stores claims with the code, and gives them back when that is exchanged.
            asked |= {"claims": form.cleaned_data, "nonce": ""}
            url, *_ = self.create_authorization_response(request, Token.Scope.TOOLS, asked, True)
            return _redirect(url)
        client = asked["request"].client
        context = {
            "form": form,
            "name": name_of(client),
            "publisher": urlsplit(client.client_id).hostname,
            "redirect_uri": asked["redirect_uri"],
            "destination": destination_of(asked["redirect_uri"]),
            "days": settings.TOOLCRIB_TOKEN_DAYS,
        }
        return render(request, "oauth/consent.html", context)

    post = get

    def _validated(self, request: HttpRequest) -> dict[str, Any]:
        """Return the checked parameters of the client's request, or raise FaultyRequest."""
        try:
            _, asked = self.validate_authorization_request(request)
        except OAuthToolkitError as refused:
            error = refused.oauthlib_error
            if isinstance(error, InvalidClientIdError):
                raise FaultyRequest(UNKNOWN_CLIENT) from None
            raise FaultyRequest(
                f"Its request is faulty: {error.description or error.error}"
            ) from None
        is_hashed = re.fullmatch(r"[\w-]{43}", asked["code_challenge"], re.ASCII)
        if asked["code_challenge_method"] != "S256" or not is_hashed:
            raise FaultyRequest("Its request is faulty: it must use PKCE with S256.")
        # Or another MCP server could name this site as its sign-in, and be handed the token.
        resources = request.GET.getlist("resource")
        if not all(map(is_this_site, resources)):
            raise FaultyRequest(
                f"It wants a token for another server. This one is {settings.TOOLCRIB_URL}/mcp."
            )
        return {**asked, "resource": resources}


def _denial(asked: dict[str, Any]) -> HttpResponse:
    """Redirect to the OAuth client with `access_denied`, as the person refused consent."""
    answer = {"error": "access_denied", "state": asked["state"], "iss": settings.TOOLCRIB_URL}
    given = [(name, value) for name, value in answer.items() if value]
    return _redirect(add_params_to_uri(asked["redirect_uri"], given))


def _redirect(url: str) -> HttpResponse:
    schemes = settings.OAUTH2_PROVIDER["ALLOWED_REDIRECT_URI_SCHEMES"]
    return cast(HttpResponse, OAuth2ResponseRedirect(url, schemes))
