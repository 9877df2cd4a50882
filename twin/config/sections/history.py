"""Settings of the journal and of its forwarder to InfluxDB."""

from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from twin.config.documents import Section

DEFAULT_BUCKET = "exotherm"


def plain_url(url: str, example: str, login: str) -> str:
    """A server's address that is safe to show: messages and a tag repeat it."""
    parts = urlsplit(url.strip())
    if parts.username is not None:
        raise ValueError(f"put the login in {login}, as USER:PASSWORD, and not in the URL")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query or parts.fragment:
        raise ValueError(f"write the server's address, such as {example}")
    return parts.geturl().rstrip("/")


class InfluxSettings(Section):
    url: str | None = Field(None, description="Such as `http://localhost:8086`. Setting it starts the forwarder")
    bucket: str = Field(DEFAULT_BUCKET, min_length=1, description="The database, in InfluxDB 1 and 3")
    token: SecretStr | None = Field(None, description="An API token; for InfluxDB 1, `USER:PASSWORD`")

    @field_validator("url")
    @classmethod
    def _plain_http(cls, url: str | None) -> str | None:
        return None if url is None else plain_url(url, "http://localhost:8086", "history.influx.token")

    @field_validator("token")
    @classmethod
    def _fit_for_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else ""
        if ":" not in text and not (text.isascii() and text.isprintable()):
            raise ValueError("a token is one line of ASCII")
        return SecretStr(text) if text else None


class HistorySettings(Section):
    max_mb: float = Field(2000, ge=1, description="Beyond this size the oldest values and events go")
    influx: InfluxSettings = Field(default_factory=InfluxSettings)
