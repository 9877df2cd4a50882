"""HistoryRead (OPC UA Parts 11 and 13) from the journal: raw values, aggregates and events."""

import asyncio
import secrets
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from asyncua import ua

from twin.errors import StatusError, UserError
from twin.history.historian import MAX_EVENTS, MAX_VALUES, Historian
from twin.history.records import BAD, Series, to_us
from twin.opcua import wire
from twin.opcua.channel import Request
from twin.opcua.model.events import Notices
from twin.opcua.model.filters import EventFilter
from twin.opcua.model.signals import STAMPS, WIRE_TYPES, Sample, encoder
from twin.opcua.model.space import HISTORY, Space
from twin.opcua.services.attributes import check_timestamps, check_visible
from twin.opcua.services.sessions import Session
from twin.opcua.wire import standard
from twin.tags.declarations import Kind, Tag

MAX_NODES = 200
MAX_POINTS = 200
MAX_RESPONSE_BYTES = 8_000_000
MAX_TEXTS = 200
AGGREGATES = {standard(f"AggregateFunction_{name.title()}"): name for name in ("average", "minimum", "maximum")}
_CALCULATED = 0x401  # InfoType DataValue, Calculated
_DATA, _EVENTS = wire.encoding_id("HistoryData"), wire.encoding_id("HistoryEvent")
_NUMBER_FORMATS = {Kind.ANALOG: "<f8", Kind.STATE: "<u4", Kind.COUNT: "<u4", Kind.FLAG: "?"}
_NO_POINT = wire.int32(-1)
_NOTHING = _NO_POINT + b"\x00\x00\x00"


def _time_us(moment: datetime | None) -> int | None:
    return None if moment is None or moment.year <= 1601 else to_us(moment)


def _span(details: Any) -> tuple[int | None, int | None]:
    """Part 11 wants two of the start, the end and a count. asyncua's defaults give fewer, and mean "all there is"."""
    return _time_us(details.StartTime), _time_us(details.EndTime)


def _rest(details: Any, returned: int) -> Any:
    """What a continuation point is to read on with. Without both times, the count is the whole range, not a page."""
    if None not in _span(details) or not details.NumValuesPerNode:
        return details
    left = details.NumValuesPerNode - returned
    return replace(details, NumValuesPerNode=left) if left else None


def encode_series(series: Series, kind: Kind, timestamps: int) -> bytes:
    """An array of DataValues. Numbers are laid out by NumPy, with no Python for each.

    A Bad one has no value and a plain Good one no status, which also saves the client a tenth of its decoding.
    """
    if kind == Kind.TEXT:
        encode = encoder(kind)
        return wire.array([Sample(v, quality, at, encode).to_bytes(timestamps) for at, v, quality in series.samples()])
    mask, count = STAMPS[timestamps]
    value = [("type", "u1"), ("value", _NUMBER_FORMATS[kind])]
    layout = np.dtype([("mask", "u1"), *value, ("status", "<u4"), ("times", "<i8", (count,))])
    rows, has_value, has_status = np.empty(len(series), layout), series.qualities < BAD, series.qualities != 0
    rows["mask"], rows["type"] = mask + has_value + 2 * has_status, WIRE_TYPES[kind].value
    rows["value"], rows["status"] = series.values, series.qualities
    rows["times"] = wire.ticks(series.times_us)[:, None]
    kept, status_at = np.ones((len(series), layout.itemsize), bool), 2 + layout["value"].itemsize
    kept[:, 1:status_at], kept[:, status_at : status_at + 4] = has_value[:, None], has_status[:, None]
    return wire.int32(len(series)) + rows.view(np.uint8)[kept.ravel()].tobytes()


class History:
    def __init__(self, space: Space, historian: Historian, notices: Notices) -> None:
        self._space, self._historian, self._notices = space, historian, notices

    async def read(self, session: Session, request: Request, parameters: ua.HistoryReadParameters) -> bytes:
        details, nodes = parameters.HistoryReadDetails, wire.operations(parameters.NodesToRead, MAX_NODES)
        if check_timestamps(parameters.TimestampsToReturn) == ua.TimestampsToReturn.Neither and not isinstance(
            details, ua.ReadEventDetails
        ):
            raise StatusError("BadTimestampsToReturnInvalid")
        if isinstance(details, ua.ReadProcessedDetails) and len(details.AggregateType or ()) != len(nodes):
            raise StatusError("BadAggregateListMismatch")
        found, reasons = list[bytes](), list[str]()
        for position, wanted in enumerate(nodes):
            try:
                if sum(map(len, found)) > MAX_RESPONSE_BYTES:
                    raise StatusError("BadResponseTooLarge", "The response is full. Ask for fewer nodes at a time.")
                found.append(await self._read_node(session, parameters, position, wanted))
                reasons.append("")
            except UserError as error:
                found.append(wire.status(wire.status_name(error)) + _NOTHING)
                reasons.append(str(error))
        return wire.results(found, reasons if request.wants_reasons else ())

    async def _read_node(
        self, session: Session, parameters: ua.HistoryReadParameters, position: int, wanted: ua.HistoryReadValueId
    ) -> bytes:
        node, details, resume = wanted.NodeId, parameters.HistoryReadDetails, None
        check_visible(self._space, session, node)
        if wanted.ContinuationPoint:
            owner, details, resume = session.history_points.pop(wanted.ContinuationPoint, (None, None, None))
            if owner != node:
                raise StatusError("BadContinuationPointInvalid", "The continuation point is unknown or used up.")
        if parameters.ReleaseContinuationPoints:
            return wire.GOOD + _NOTHING
        if wanted.IndexRange:
            raise StatusError("BadNotSupported", "History is of whole values.")
        tag, timestamps = self._space.tags.get(node), parameters.TimestampsToReturn
        share = max(MAX_VALUES // len(parameters.NodesToRead), 1)
        if isinstance(details, ua.ReadEventDetails):
            body, resume = await self._events(session, node, details, resume)
        elif tag and isinstance(details, ua.ReadRawModifiedDetails) and not details.IsReadModified:
            body, resume = await self._raw(tag, details, resume, timestamps, share)
        elif tag and isinstance(details, ua.ReadProcessedDetails):
            body, resume = await self._processed(tag, details, position, timestamps), None
        else:
            raise StatusError("BadHistoryOperationUnsupported", "Tags have raw and processed history; objects, events.")
        rest = None if resume is None else _rest(details, int.from_bytes(body[:4], "little"))
        point = None if rest is None else secrets.token_bytes(16)
        if point:
            if len(session.history_points) >= MAX_POINTS:
                del session.history_points[next(iter(session.history_points))]
            session.history_points[point] = (node, rest, resume)
        data = wire.extension_object(_EVENTS if isinstance(details, ua.ReadEventDetails) else _DATA, body)
        empty = body == wire.EMPTY and point is None
        return (
            (wire.status("GoodNoData") if empty else wire.GOOD)
            + (wire.int32(len(point)) + point if point else _NO_POINT)
            + data
        )

    async def _raw(
        self, tag: Tag, details: ua.ReadRawModifiedDetails, resume: int | None, timestamps: int, share: int
    ) -> tuple[bytes, int | None]:
        start, end = _span(details)
        most = min(share, MAX_TEXTS) if tag.kind == Kind.TEXT else share
        limit = min(details.NumValuesPerNode or most, most)
        series, resume = await self._historian.read_raw(tag.name, start, end, limit, details.ReturnBounds, resume)
        return encode_series(series, tag.kind, timestamps), resume

    async def _processed(self, tag: Tag, details: ua.ReadProcessedDetails, position: int, timestamps: int) -> bytes:
        name, (start, end) = AGGREGATES.get(details.AggregateType[position]), _span(details)
        if name is None or tag.kind == Kind.TEXT:
            raise StatusError("BadAggregateNotSupported", "Numbers have an Average, a Minimum and a Maximum.")
        if start is None or end is None or not 0 <= details.ProcessingInterval < 1e15:
            raise StatusError("BadInvalidArgument", "Give a start, an end and an interval of 0 or more.")
        aggregates = await self._historian.read_aggregates(
            tag.name, start, end, round(details.ProcessingInterval * 1000)
        )
        series: Series = getattr(aggregates, name)
        qualities = np.where(series.qualities >= BAD, series.qualities, series.qualities | _CALCULATED)
        kind = Kind.ANALOG if name == "average" or tag.kind == Kind.FLAG else tag.kind
        return encode_series(Series(series.times_us, series.values, qualities), kind, timestamps)

    async def _events(
        self, session: Session, node: ua.NodeId, details: ua.ReadEventDetails, resume: Any
    ) -> tuple[bytes, Any]:
        if not (self._space.attribute(node, ua.AttributeIds.EventNotifier) or 0) & HISTORY:
            raise StatusError("BadHistoryOperationUnsupported", "That node keeps no events. Ask the Server object.")
        (start, end), wanted = _span(details), EventFilter(details.Filter)
        limit, rows = min(details.NumValuesPerNode or MAX_EVENTS, MAX_EVENTS), list[bytes]()
        for _ in range(20):  # a narrow filter reads on for a while, since some clients ignore continuation points
            events, resume = await self._historian.read_events(session.user, start, end, limit - len(rows), resume)
            for event in events:
                notice = self._notices.of(event)
                if node in notice.notifiers and wanted.passes(notice):
                    rows.append(wanted.select(notice))
                await asyncio.sleep(0)
            if resume is None or len(rows) >= limit:
                break
        return wire.array(rows), resume
