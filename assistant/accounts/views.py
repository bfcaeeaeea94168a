from typing import cast

from allauth.account import views as allauth
from allauth.account.utils import perform_login
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from assistant.accounts import links
from assistant.accounts.oidc import SINGLE_SIGN_ON_ONLY, belongs_to_provider, refusal
from assistant.accounts.tokens import create_token, revoke_token, tokens_of
from tools.models import User


@never_cache
@sensitive_post_parameters()
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, since chat and mail programs fetch links to preview them."""
    user = links.holder_of(secret)
    if user is None:
        return render(request, "account/link_expired.html", status=404)
    if belongs_to_provider(user):
        return refusal(request, SINGLE_SIGN_ON_ONLY)
    chose_password = request.POST.get("new_password1") or request.POST.get("new_password2")
    form = SetPasswordForm(user, request.POST if chose_password else None)
    if request.method != "POST" or form.errors or not links.use_up(secret):
        page = render(request, "account/link.html", {"holder": user, "form": form})
        # Or the request for each style sheet would carry the unused link into a proxy's log.
        page["Referrer-Policy"] = "strict-origin"
        return page
    if chose_password:
        form.save()
    return cast(HttpResponse, perform_login(request, user))


@login_required
def set_password(request: HttpRequest) -> HttpResponse:
    if belongs_to_provider(cast(User, request.user)):
        return refusal(request, "You use single sign-on, so your password is changed there.")
    return cast(HttpResponse, allauth.password_set(request))


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, label="What is it for?", label_suffix="")
    days = forms.IntegerField(
        min_value=1,
        max_value=settings.TOOLCRIB_TOKEN_DAYS,
        initial=min(90, settings.TOOLCRIB_TOKEN_DAYS),
        label="Days until it expires",
        label_suffix="",
    )


@never_cache
@login_required
def tokens(request: HttpRequest) -> HttpResponse:
    user, form, secret = cast(User, request.user), TokenForm(request.POST or None), ""
    if form.is_valid():
        _, secret = create_token(user=user, **form.cleaned_data)
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": tokens_of(user)}
    return render(request, "account/tokens.html", context)


@login_required
@require_POST
def revoke(request: HttpRequest, id: int) -> HttpResponse:
    revoke_token(user=cast(User, request.user), token_id=id)
    messages.success(request, "The token is revoked.")
    return redirect("account_tokens")
