"""Line protocol, and the write endpoint that InfluxDB 1, 2 and 3 all serve."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.client.write.point import Point
from influxdb_client.rest import ApiException
from urllib3.exceptions import HTTPError

from twin.config.sections.history import DEFAULT_BUCKET, InfluxSettings
from twin.history.records import BAD, Event, Series
from twin.tags.declarations import Value

TIMEOUT_S = 10
_MAX_TEXT = 16_384  # characters; InfluxDB takes 64 kB
# How InfluxDB 2 and 3 refuse a whole batch because of a line in it. Any other 400 may come from a proxy or a setting.
_BAD_LINE = re.compile("line protocol|parsing failed|unable to parse")


class InfluxError(Exception):
    """Nothing may have been stored. The message says which setting to look at."""


def value_lines(tag: str, series: Series, previous: Value | None = None) -> Iterator[str]:
    """A Bad sample has no value, so that a trend shows a gap. `previous` tells a changed text from a repeated one."""
    for time_us, value, quality in series.samples():
        if quality & BAD:
            yield f"{tag} quality={quality}i {time_us}000"
        elif isinstance(value, str):
            yield _line(tag, {}, {"text": value, "changed": value != previous, "quality": quality}, time_us * 1000)
        else:
            yield f"{tag} value={value!r},quality={quality}i {time_us}000"
        previous = value


def event_line(event_id: int, event: Event) -> str:
    fields = {name: getattr(event, name) for name in ("source", "message", "severity", "user", "refusal")}
    fields |= {name: None if value is None else str(value) for name, value in (("old", event.old), ("new", event.new))}
    fields |= {"plant_time": float(event.plant_time_s), "annunciated": int(event.details.get("annunciated", False))}
    fields |= {"accepted": event.refusal is None, "comment": event.details.get("status", {}).get("comment") or None}
    # Points of one series and time overwrite each other, so the id goes into the nanoseconds and a tag.
    tags = {"kind": event.kind.value, "lane": str(event_id // 1000 % 10)}
    return _line("events", tags, fields, event.time_us * 1000 + event_id % 1000)


def _line(measurement: str, tags: dict[str, str], fields: dict[str, Any], time_ns: int) -> str:
    fields = {name: value[:_MAX_TEXT] if isinstance(value, str) else value for name, value in fields.items()}
    point = Point.from_dict({"measurement": measurement, "tags": tags, "fields": fields, "time": time_ns})
    return str(point)


class Influx:
    def __init__(self, settings: InfluxSettings) -> None:
        self.url, self.bucket = settings.url or "", settings.bucket
        token = settings.token.get_secret_value() if settings.token else ""
        self._client: Any = InfluxDBClient(self.url, token, timeout=TIMEOUT_S * 1000, auth_basic=":" in token)

    def close(self) -> None:
        self._client.close()

    def write(self, lines: list[str]) -> str | None:
        """Raises `InfluxError` if it is worth trying again. Returns the reason if some lines will never be taken."""
        body = "\n".join(lines).encode(errors="replace")
        status, answer, version = self._post("/write", {"db": self.bucket}, body)
        if status == 404 and version.lstrip("v").startswith("1.") and self.bucket == DEFAULT_BUCKET:
            with suppress(InfluxError):
                self._post("/query", {"q": f'CREATE DATABASE "{DEFAULT_BUCKET}"'}, b"")
            status, answer, version = self._post("/write", {"db": self.bucket}, body)
        if status == 204:
            return None
        if status in (400, 422) and "partial write" in answer:
            return answer
        if status == 413 or (status == 400 and _BAD_LINE.search(answer)):
            return self._write_halves(lines) if len(lines) > 1 else answer or "a point is too large"
        where = f"InfluxDB at {self.url}"
        if status == 401:
            raise InfluxError(f"{where} refused the token. Set history.influx.token; for version 1, to USER:PASSWORD.")
        if status == 403:
            raise InfluxError(f"{where} does not let this token write to '{self.bucket}'. Set history.influx.token.")
        if status == 404 and any(word in answer for word in ("database", "bucket", "dbrp")):
            raise InfluxError(f"{where} has no bucket '{self.bucket}'. Create it, or set history.influx.bucket.")
        if status < 400 or status in (404, 405, 501):
            raise InfluxError(f"{self.url} is no InfluxDB: /write answered HTTP {status}. Check history.influx.url.")
        raise InfluxError(f"{where} answered HTTP {status}: {answer}")

    def _write_halves(self, lines: list[str]) -> str | None:
        """Narrows down what was refused. Sorting puts one measurement's lines together, as they often fail together."""
        ordered, middle = sorted(lines), len(lines) // 2
        reasons = [self.write(half) for half in (ordered[:middle], ordered[middle:])]
        return reasons[0] or reasons[1]

    def _post(self, path: str, query: dict[str, str], body: bytes) -> tuple[int, str, str]:
        """The status, the start of an error's text, and the server's version."""
        try:
            _, status, _ = self._client.api_client.call_api(
                path, "POST", query_params=list(query.items()), header_params={"Content-Type": "text/plain"}, body=body
            )
        except ApiException as error:
            text = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body or error.reason
            headers: Any = error.headers or {}
            return error.status, " ".join(str(text)[:300].split()), headers.get("X-Influxdb-Version", "")
        except HTTPError as error:
            cause = error.__cause__ or error
            raise InfluxError(f"Cannot reach InfluxDB at {self.url} ({cause}). Check history.influx.url.") from None
        return status, "", ""
