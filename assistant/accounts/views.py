from allauth.account.utils import perform_login
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from assistant.accounts import links


@never_cache
@sensitive_post_parameters()
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, since chat and mail programs fetch links to preview them."""
    user = links.holder_of(secret)
    if user is None:
        return render(request, "account/link_expired.html", status=404)
    chose_password = request.POST.get("new_password1") or request.POST.get("new_password2")
    form = SetPasswordForm(user, request.POST if chose_password else None)
    if request.method != "POST" or form.errors or not links.use_up(secret):
        return render(request, "account/link.html", {"holder": user, "form": form})
    if chose_password:
        form.save()
    response: HttpResponse = perform_login(request, user)
    return response
