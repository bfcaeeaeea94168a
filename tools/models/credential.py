from django.conf import settings
from django.db import models
from django.utils import timezone


class Credential(models.Model):
    """How requests to a source are authenticated. `tools.credentials` handles its secrets."""

    class Kind(models.TextChoices):
        NONE = "none"
        BEARER = "bearer", "Bearer token"
        HEADER = "header"
        QUERY = "query", "Key in the query"
        BASIC = "basic", "User name and password"
        CLIENT = "client", "OAuth client credentials"
        USER_TOKEN = "user_token", "Each user pastes a token"
        USER_OAUTH = "user_oauth", "Each user signs in (MCP OAuth)"
        USER_SSO = "user_sso", "Each user's single sign-on"

    PERSONAL = (Kind.USER_TOKEN, Kind.USER_OAUTH, Kind.USER_SSO)
    NAMED = (Kind.HEADER, Kind.QUERY, Kind.USER_TOKEN)  # `name` says where their token goes.

    source = models.OneToOneField("Source", models.CASCADE, related_name="credential")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.NONE)
    name = models.CharField(
        max_length=500,
        blank=True,
        help_text="The name of the header or query key, the user name or the OAuth client id. For "
        "pasted tokens that are not bearer tokens: a header, a variable, or ?NAME for the query. "
        "For single sign-on, the service's audience at the provider.",
    )
    oauth_url = models.CharField(
        "OAuth URL",
        max_length=2000,
        blank=True,
        help_text="For client credentials, the token endpoint. For sign-in with a client that "
        "you registered, its issuer.",
    )
    scopes = models.CharField(
        "OAuth scopes", max_length=2000, blank=True, help_text="With spaces between them."
    )
    instructions = models.CharField(
        max_length=500, blank=True, help_text="Shown to users who connect: where to get a token."
    )
    sealed = models.TextField(blank=True, editable=False)
    # Counts changes of the secrets. `sealed` can't tell, since a new key changes it too.
    revision = models.PositiveIntegerField(default=0, editable=False)

    def __str__(self) -> str:
        return self.get_kind_display()

    @property
    def carrier(self) -> str:
        """The header, the variable or the `?name` in the query that carries the token."""
        if self.kind == self.Kind.QUERY:
            return f"?{self.name}"
        return self.name if self.kind in self.NAMED and self.name else "Authorization"

    @property
    def token_audience(self) -> str:
        """The audience for which users' sign-on tokens are exchanged, or "" for other kinds."""
        return self.name if self.kind == self.Kind.USER_SSO else ""

    @property
    def identity(self) -> list[object]:
        """The values that decide whose account a call uses. A change voids waiting approvals."""
        return [self.pk, self.kind, self.name, self.oauth_url, self.scopes, self.revision]


class KeyFingerprint(models.Model):
    """A single row with the hash of the encryption key, to detect a missing or wrong key."""

    digest = models.CharField(max_length=64)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest[:12]


class PersonalSecret(models.Model):
    """A user's token for a source, or a step of their OAuth sign-in.

    Apart from the registry, so that a refresh does not make every worker reload it.
    """

    TOKEN = "token"
    SIGN_IN = "sign-in"  # Its value changes with each sign-in, so that no session outlives one.

    credential = models.ForeignKey(Credential, models.CASCADE, related_name="personal")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=128)
    sealed = models.TextField(editable=False)
    saved = models.DateTimeField(default=timezone.now)
    expires = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["credential", "user", "key"], name="one_per_key")
        ]

    def __str__(self) -> str:
        return f"Personal secret {self.pk}"
