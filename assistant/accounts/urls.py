"""Only the allauth pages that this site uses: it sends no mail and has no sign-up."""

from allauth.account import views as allauth
from django.urls import path

from assistant.accounts import links, views

urlpatterns = [
    path("accounts/login/", allauth.login, name="account_login"),
    path("accounts/logout/", allauth.logout, name="account_logout"),
    path("accounts/inactive/", allauth.account_inactive, name="account_inactive"),
    path("accounts/password/change/", allauth.password_change, name="account_change_password"),
    path("accounts/password/set/", allauth.password_set, name="account_set_password"),
    path(links.PATH.format(secret="<slug:secret>"), views.sign_in_by_link, name="account_link"),
]
