"""HistoryRead (OPC UA Parts 11 and 13) from the journal: raw values, aggregates and events."""

import asyncio
import secrets
from datetime import datetime
from typing import Any

import numpy as np
from asyncua import ua

from twin.errors import UserError
from twin.history.historian import Historian
from twin.history.records import Series, to_us
from twin.opcua import wire
from twin.opcua.channel import Request
from twin.opcua.model.events import Notices
from twin.opcua.model.filters import EventFilter
from twin.opcua.model.signals import BAD, STAMPS, Sample, encoder
from twin.opcua.model.space import HISTORY, Space
from twin.opcua.services.attributes import check_timestamps, check_visible
from twin.opcua.services.sessions import Session
from twin.opcua.wire import StatusError, standard
from twin.tags.declarations import Kind, Tag

MAX_NODES = 200
MAX_POINTS = 200
MAX_VALUES = 50_000  # in one response, shared among its nodes
MAX_RESPONSE_BYTES = 8_000_000
MAX_TEXTS = 200
MAX_EVENTS = 1000
AGGREGATES = {standard(f"AggregateFunction_{name.title()}"): name for name in ("average", "minimum", "maximum")}
_CALCULATED = 0x401  # InfoType DataValue, Calculated
_DATA, _EVENTS = wire.encoding_id("HistoryData"), wire.encoding_id("HistoryEvent")
_NO_POINT = wire.int32(-1)
_NOTHING = _NO_POINT + b"\x00\x00\x00"


def _time_us(moment: datetime | None) -> int | None:
    return None if moment is None or moment.year <= 1601 else to_us(moment)


def _span(details: Any) -> tuple[int | None, int | None]:
    start, end = _time_us(details.StartTime), _time_us(details.EndTime)
    if [start, end, details.NumValuesPerNode or None].count(None) > 1:
        raise StatusError("BadHistoryOperationInvalid", "Give two of the start, the end and the number of values.")
    return start, end


def encode_series(series: Series, kind: Kind, timestamps: int) -> bytes:
    """An array of DataValues. Doubles that all have a value are laid out by NumPy, with no Python for each."""
    if kind != Kind.ANALOG:
        encode = encoder(kind)
        return wire.array([Sample(v, quality, at, encode).to_bytes(timestamps) for at, v, quality in series.samples()])
    mask, count = STAMPS[timestamps]
    layout = np.dtype(
        [("mask", "u1"), ("type", "u1"), ("value", "<f8"), ("quality", "<u4"), ("times", "<i8", (count,))]
    )
    rows, bad = np.empty(len(series), layout), series.qualities >= BAD
    rows["mask"], rows["type"] = np.where(bad, mask | 2, mask | 3), ua.VariantType.Double.value
    rows["value"], rows["quality"] = series.values, series.qualities
    rows["times"] = (series.times_us * 10 + wire.TICKS_AT_1970)[:, None]
    kept = np.ones((len(series), layout.itemsize), bool)
    kept[bad, 1:10] = False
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
        point = None if resume is None else secrets.token_bytes(16)
        if point:
            if len(session.history_points) >= MAX_POINTS:
                del session.history_points[next(iter(session.history_points))]
            session.history_points[point] = (node, details, resume)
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
        most = min(share, {Kind.ANALOG: MAX_VALUES, Kind.TEXT: MAX_TEXTS}.get(tag.kind, 2000))
        limit = min(details.NumValuesPerNode or most, most)
        series, resume = await self._historian.read_raw(tag.name, start, end, limit, details.ReturnBounds, resume)
        return encode_series(series, tag.kind, timestamps), resume

    async def _processed(self, tag: Tag, details: ua.ReadProcessedDetails, position: int, timestamps: int) -> bytes:
        name, start, end = (
            AGGREGATES.get(details.AggregateType[position]),
            *map(_time_us, (details.StartTime, details.EndTime)),
        )
        if name is None or tag.kind == Kind.TEXT:
            raise StatusError("BadAggregateNotSupported", "Numbers have an Average, a Minimum and a Maximum.")
        if start is None or end is None or not 0 <= details.ProcessingInterval < 1e15:
            raise StatusError("BadInvalidArgument", "Give a start, an end and an interval of 0 or more.")
        aggregates = await self._historian.read_aggregates(
            tag.name, start, end, round(details.ProcessingInterval * 1000)
        )
        series: Series = getattr(aggregates, name)
        qualities = np.where(series.qualities >= BAD, series.qualities, series.qualities | _CALCULATED)
        return encode_series(Series(series.times_us, series.values, qualities), Kind.ANALOG, timestamps)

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
