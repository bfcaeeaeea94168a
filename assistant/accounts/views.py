from typing import cast

from allauth.account import views as allauth
from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from assistant.accounts import links
from assistant.accounts.forms import TokenForm
from assistant.accounts.oidc import refusal
from assistant.accounts.submissions import record_submission
from assistant.accounts.tokens import PREFIX, create_token, revoke_token, tokens_of
from assistant.models import Token
from tools.models import User


@never_cache
@sensitive_post_parameters()
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Show a one-time link's page, and on POST sign its user in and set any new password.

    A GET never uses the link up, since mail programs fetch previews.
    """
    browser = request.COOKIES.get(settings.CSRF_COOKIE_NAME, "")
    user = links.holder_of(secret, browser=browser)
    if user is None:
        return render(request, "account/link_expired.html", status=404)
    if why := links.why_no_link(user):
        return refusal(request, why)
    password = request.POST.get("new_password1") or request.POST.get("new_password2")
    form = SetPasswordForm(user, request.POST if password else None)
    if request.method == "POST" and not form.errors:
        with transaction.atomic():
            if links.use_up(secret, browser=browser):
                user.refresh_from_db()
                # Saving the same password again would end the session that a first click began.
                if password and not user.check_password(password):
                    form.save()
                return cast(HttpResponse, perform_login(request, user))
    page = render(request, "account/link.html", {"holder": user, "form": form})
    # Or the request for each style sheet would carry the unused link into a proxy's log.
    page["Referrer-Policy"] = "strict-origin"
    return page


@login_required
def set_password(request: HttpRequest) -> HttpResponse:
    """Let a user choose a first password, unless they must use single sign-on."""
    if cast(User, request.user).uses_single_sign_on:
        return refusal(request, "You use single sign-on, so your password is changed there.")
    return cast(HttpResponse, allauth.password_set(request))


@never_cache
@login_required
def tokens(request: HttpRequest) -> HttpResponse:
    """List the user's tokens and OAuth grants. A POST creates a token and shows its secret."""
    user = cast(User, request.user)
    form, secret = TokenForm(request.POST or None, user=user), ""
    for_mcp = form.is_valid() and form.cleaned_data["scope"] == Token.Scope.TOOLS
    if form.is_valid():
        with transaction.atomic():
            submission = record_submission(request)
            secret = PREFIX + submission.secret()
            if not submission.is_repeat:
                create_token(user=user, secret=secret, **form.cleaned_data)
            elif not tokens_of(user).filter(digest=Token.digest_of(secret)).exists():
                secret = ""  # It has since been revoked.
        form = TokenForm(user=user)
    context = {
        "form": form,
        "secret": secret,
        "for_mcp": for_mcp,
        "mcp_url": f"{settings.TOOLCRIB_URL}/mcp",
        "tokens": tokens_of(user),
    }
    return render(request, "account/tokens.html", context)


@login_required
@require_POST
def revoke(request: HttpRequest, id: int) -> HttpResponse:
    revoke_token(user=cast(User, request.user), token_id=id)
    messages.success(request, "The token is revoked.")
    return redirect("account_tokens")


@never_cache
@login_required
def notes(request: HttpRequest) -> HttpResponse:
    """List the notes that the user has had saved, and delete those that they tick."""
    own = cast(User, request.user).notes.order_by("-created")
    if request.method != "POST":
        return render(request, "account/notes.html", {"notes": own})
    ticked = set(request.POST.getlist("notes"))
    deleted, _ = own.filter(pk__in=[note.pk for note in own if str(note.pk) in ticked]).delete()
    messages.success(request, f"Deleted {deleted} note{pluralize(deleted)}.")
    return redirect("account_notes")
