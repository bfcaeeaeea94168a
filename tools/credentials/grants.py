"""What an OAuth token endpoint answers with: a grant, or an error."""

from pydantic import BaseModel, Field, ValidationError


class Grant(BaseModel):
    """The tokens in a successful answer."""

    access_token: str = Field(pattern=r"^[ -~]+$", repr=False)
    expires_in: float | None = None
    refresh_token: str | None = Field(None, repr=False)
    id_token: str | None = Field(None, repr=False)
    token_type: str | None = None

    def usable_seconds(self, *, default: float) -> float:
        """How long to use the access token: a little less than its life, so none expires in use."""
        return 0.9 * (default if self.expires_in is None else self.expires_in)


class _Error(BaseModel):
    error: str = Field(pattern=r"^[a-z_]{1,40}$")


def error_code(body: bytes) -> str:
    """The code in an error's body, such as invalid_grant, or "". The rest may quote a secret."""
    try:
        return _Error.model_validate_json(body).error
    except ValidationError:
        return ""
