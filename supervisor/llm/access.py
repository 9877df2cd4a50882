"""Which model to call, where, and with what key."""

import os
from dataclasses import dataclass, field
from typing import Any

from supervisor.llm.messages import Failure, ModelFailed
from twin.config.sections.history import plain_url
from twin.config.sections.model import ModelSettings
from twin.config.settings import PREFIX, dotenv
from twin.errors import UserError

_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_NO_KEY = "no-key"  # the SDKs insist on one, and would otherwise go looking for the user's
_PASSING = (408, 409, 429)


@dataclass(frozen=True)
class Access:
    url: str
    key: str = field(repr=False)
    self_hosted: bool

    def without_key(self, text: str) -> str:
        """A server's error may quote the key that it refused."""
        return text.replace(self.key, "[key]")

    def unreachable(self, cause: BaseException | None) -> ModelFailed:
        """A connection that broke after the request went out may still be billed."""
        import httpx2

        never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        return ModelFailed(Failure.OUTAGE, f"no answer from {self.url}", retry_after_s=0.0, free=never_sent)

    def refused(self, status: int, body: Any, retry_after: str) -> ModelFailed:
        body = body[0] if isinstance(body, list) and body else body  # as Gemini sends it
        for key in ("error", "message"):
            body = body.get(key, body) if isinstance(body, dict) else body
        message = str(body)
        detail = f"HTTP {status} from {self.url}: {' '.join(self.without_key(message).split())[:200]}"
        if status < 500 and status not in _PASSING:
            return ModelFailed(Failure.REJECTED, detail, free=True)
        wait_s = float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else 0.0
        return ModelFailed(Failure.OUTAGE, detail, wait_s, free=True)


def why_no_model(settings: ModelSettings) -> str:
    return f"{settings.protocol.upper()}_API_KEY is not set, and neither is {PREFIX}MODEL__BASE_URL"


def find_access(settings: ModelSettings) -> Access | None:
    """None if no model is configured. A vendor's key goes only to the vendor, or to the vendor's own URL variable."""
    variables, vendor = dotenv() | dict(os.environ), settings.protocol.upper()
    key, name = (settings.api_key.get_secret_value() if settings.api_key else ""), f"{PREFIX}MODEL__API_KEY"
    if not key and not settings.base_url:
        key, name = variables.get(f"{vendor}_API_KEY", ""), f"{vendor}_API_KEY"
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{name} must be one line of ASCII.")
    if settings.base_url:
        return Access(settings.base_url, key or _NO_KEY, self_hosted=True)
    if not key:
        return None
    try:
        official = _VENDOR_URLS[settings.protocol]
        return Access(plain_url(variables.get(f"{vendor}_BASE_URL") or official, official, name), key, False)
    except ValueError as error:
        raise UserError(f"{vendor}_BASE_URL: {error}.") from None
