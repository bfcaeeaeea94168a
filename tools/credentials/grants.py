"""What an OAuth token endpoint answers with: a grant, or an error."""

from pydantic import BaseModel, Field, ValidationError


class Grant(BaseModel):
    access_token: str = Field(pattern=r"^[ -~]+$", repr=False)
    expires_in: float | None = None
    refresh_token: str | None = Field(None, repr=False)
    id_token: str | None = Field(None, repr=False)


class _Error(BaseModel):
    error: str = Field(pattern=r"^[a-z_]{1,40}$")


def error_code(body: bytes) -> str:
    """The code in an error's body, such as invalid_grant, or "". The rest may quote a secret."""
    try:
        return _Error.model_validate_json(body).error
    except ValidationError:
        return ""
