from django.conf import settings
from django.db import models


class SignOn(models.Model):
    """A user's encrypted tokens from single sign-on, and the outcome of their latest use."""

    class Problem(models.TextChoices):
        NO_TOKEN = "no_token", "The provider gave no way to renew the last sign-in."
        REFUSED = "refused", "The provider has ended the sign-in, or disabled the account."
        LOST = "lost", "The sign-in could not be renewed after a failed request to the provider."
        UNREACHABLE = "unreachable", "The provider can't be reached, and is being tried again."
        UNCONFIRMED = "unconfirmed", "The provider has not confirmed the account and its groups."
        NO_GROUP = "no_group", "The account is in none of the groups that may use this site."

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="sign_on")
    sealed = models.TextField(blank=True, editable=False)
    signed_in = models.DateTimeField()
    # When to ask the provider about the account. Null if there is no refresh token to ask with.
    check_at = models.DateTimeField(null=True, db_index=True)
    problem = models.CharField(max_length=12, choices=Problem, blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Sign-on of user {self.user_id}"
