"""Settings of the journal and of its forwarder to InfluxDB."""

from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from twin.config.documents import Section


class InfluxSettings(Section):
    url: str | None = None
    bucket: str = Field("exotherm", min_length=1)  # the database, in InfluxDB 1 and 3
    token: SecretStr | None = None  # USER:PASSWORD, in InfluxDB 1

    @field_validator("url")
    @classmethod
    def _plain_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
            raise ValueError("write the server's address, such as http://localhost:8086")
        if parts.username is not None:
            raise ValueError("put the login in history.influx.token, as USER:PASSWORD, and not in the URL")
        return parts.geturl().rstrip("/")


class HistorySettings(Section):
    max_mb: float = Field(2000, ge=1)
    influx: InfluxSettings = Field(default_factory=InfluxSettings)
