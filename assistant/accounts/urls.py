"""Only the allauth pages that this site uses: it sends no mail and has no sign-up."""

from allauth.account import views as allauth
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import path

from assistant.accounts import links, views
from assistant.accounts.oidc import explaining_outages, start_sign_in

urlpatterns = [
    path("accounts/login/", allauth.login, name="account_login"),
    path("accounts/logout/", allauth.logout, name="account_logout"),
    path("accounts/password/change/", allauth.password_change, name="account_change_password"),
    path("accounts/password/set/", views.set_password, name="account_set_password"),
    path(links.PATH.format(secret="<slug:secret>"), views.sign_in_by_link, name="account_link"),
    path(
        "accounts/<slug:provider_id>/start/",
        explaining_outages(start_sign_in),
        name="openid_connect_login",
    ),
    path(
        "accounts/<slug:provider_id>/callback/",
        explaining_outages(oidc.callback),
        name="openid_connect_callback",
    ),
    path("accounts/notes/", views.notes, name="account_notes"),
    path("accounts/tokens/", views.tokens, name="account_tokens"),
    path("accounts/tokens/<int:id>/revoke/", views.revoke, name="account_revoke_token"),
]
