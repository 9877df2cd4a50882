"""The Server object: status, capabilities and diagnostics (OPC UA Part 5)."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

from asyncua import ua

from twin.config.sections.server import ServerSettings
from twin.history import historian
from twin.history.records import from_us
from twin.opcua import wire
from twin.opcua.channel import MAX_MESSAGE_BYTES, MAX_REQUEST_BYTES
from twin.opcua.model import filters
from twin.opcua.model.space import HISTORY, READ, Space
from twin.opcua.security import PRODUCT_URI, TRANSPORT
from twin.opcua.services import calls, history, items
from twin.opcua.services.monitoring import Monitoring
from twin.opcua.services.sessions import Session, Sessions
from twin.opcua.services.subscriptions import Subscription
from twin.tags.declarations import NAMESPACE, OPERATORS

_Type = ua.VariantType
_SUMMARY = "Server_ServerDiagnostics_ServerDiagnosticsSummary"
_SESSIONS = "Server_ServerDiagnostics_SessionsDiagnosticsSummary"
# Optional in the standard and not implemented here. Left in, they would read as null and spoil a SCADA's tag import.
_ABSENT = (
    *("Aliases", "Locations", "Dictionaries", "Quantities", "Resources", "PublishSubscribe", "ServerLog"),
    *("ServerConfiguration", "UserManagement", "DefaultHAConfiguration", "DefaultHEConfiguration"),
    *("Server_UrisVersion", "Server_EstimatedReturnTime", "Server_LocalTime", "Server_Namespaces"),
    *("Server_SetSubscriptionDurable", "Server_RequestServerStateChange", "Server_ServerCapabilities_RoleSet"),
    "Server_ServerRedundancy_RedundantServerArray",
)


def _set(space: Space, name: str, value: Any) -> None:
    """Under the variant type that the standard declares for the node, if this edition of the standard has it."""
    if hasattr(ua.ObjectIds, name) and (node := wire.standard(name)) in space.nodes:
        kinds = space.supertypes(space.attribute(node, ua.AttributeIds.DataType))
        built_in = [kind.Identifier for kind in kinds if isinstance(kind.Identifier, int) and kind.Identifier <= 22]
        space.set_attribute(node, ua.Variant(value, _Type(built_in[0]) if built_in else _Type.Int32))


def describe_server(space: Space, settings: ServerSettings, uri: str, stamp: Callable[[], int]) -> None:
    space.remove(_ABSENT)
    most = wire.MAX_OPERATIONS
    groups: dict[str, dict[str, Any]] = {
        "Server": {
            "NamespaceArray": ["http://opcfoundation.org/UA/", uri, NAMESPACE],
            "ServerArray": [uri],
            "ServiceLevel": 255,
            "Auditing": True,
            "ServerDiagnostics_EnabledFlag": True,
            "ServerRedundancy_RedundancySupport": 0,
        },
        "Server_ServerCapabilities": {
            "ServerProfileArray": [TRANSPORT],
            "LocaleIdArray": ["en"],
            "SoftwareCertificates": [],
            "ConformanceUnits": [],
            "MinSupportedSampleRate": 0.0,
            "MaxBrowseContinuationPoints": 100,
            "MaxQueryContinuationPoints": 0,
            "MaxHistoryContinuationPoints": history.MAX_POINTS,
            "MaxArrayLength": historian.MAX_VALUES,
            "MaxStringLength": MAX_MESSAGE_BYTES,
            "MaxByteStringLength": MAX_REQUEST_BYTES,
            "MaxSessions": settings.max_sessions,
            "MaxSubscriptions": settings.max_sessions * settings.max_subscriptions,
            "MaxSubscriptionsPerSession": settings.max_subscriptions,
            "MaxMonitoredItems": settings.max_monitored_items,
            "MaxMonitoredItemsPerSubscription": settings.max_monitored_items,
            "MaxMonitoredItemsQueueSize": items.MAX_QUEUE,
            "MaxSelectClauseParameters": filters.MAX_SELECTED,
            "MaxWhereClauseParameters": filters.MAX_OPERANDS,
        },
        "Server_ServerCapabilities_OperationLimits": {
            **{f"MaxNodesPer{name}": most for name in ("Read", "Write", "Browse", "RegisterNodes", "NodeManagement")},
            **{
                f"MaxNodesPerHistory{name}": history.MAX_NODES
                for name in ("ReadData", "ReadEvents", "UpdateData", "UpdateEvents")
            },
            "MaxNodesPerTranslateBrowsePathsToNodeIds": most,
            "MaxNodesPerMethodCall": calls.MAX_CALLS,
            "MaxMonitoredItemsPerCall": most,
        },
        "HistoryServerCapabilities": {
            "AccessHistoryDataCapability": True,
            "AccessHistoryEventsCapability": True,
            "ServerTimestampSupported": True,
            "MaxReturnDataValues": historian.MAX_VALUES,
            "MaxReturnEventValues": historian.MAX_EVENTS,
            **{
                f"{act}{what}Capability": False for act in ("Insert", "Replace", "Update") for what in ("Data", "Event")
            },
            **{f"{act}Capability": False for act in ("DeleteRaw", "DeleteAtTime", "DeleteEvent", "InsertAnnotation")},
        },
    }
    for prefix, values in groups.items():
        for name, value in values.items():
            _set(space, f"{prefix}_{name}", value)
    space.set_attribute("Server", ua.Variant(READ | HISTORY, _Type.Byte), "EventNotifier")
    for function in history.AGGREGATES:
        for folder in ("Server_ServerCapabilities", "HistoryServerCapabilities"):
            space.link(f"{folder}_AggregateFunctions", "Organizes", function)
    _describe_status(space, lambda: from_us(stamp()))


def _describe_status(space: Space, now: Callable[[], datetime]) -> None:
    started, release = now(), version("exotherm")
    build = ua.BuildInfo(PRODUCT_URI, "Exotherm", "Exotherm", release, release, started)
    status = ua.ServerStatusDataType(started, started, ua.ServerState.Running, build)
    for prefix, structure in (("Server_ServerStatus", status), ("Server_ServerStatus_BuildInfo", build)):
        for field in dataclasses.fields(structure):
            _set(space, f"{prefix}_{field.name}", getattr(structure, field.name))
    space.compute("Server_ServerStatus", lambda: ua.Variant(dataclasses.replace(status, CurrentTime=now())))
    space.compute("Server_ServerStatus_CurrentTime", lambda: ua.Variant(now()))


def add_diagnostics(space: Space, sessions: Sessions, monitoring: Monitoring) -> None:
    """Anyone may read the totals. Who is connected, and to what, is for operators."""

    def summary() -> ua.ServerDiagnosticsSummaryDataType:
        return ua.ServerDiagnosticsSummaryDataType(
            CurrentSessionCount=sum(session.active for session in sessions.by_token.values()),
            CurrentSubscriptionCount=len(monitoring.subscriptions),
            CumulatedSubscriptionCount=monitoring.created,
            PublishingIntervalCount=len({each.interval_s for each in monitoring.subscriptions.values()}),
            **sessions.counts,
        )

    def counter(name: str) -> ua.Variant:
        return ua.Variant(getattr(summary(), name), _Type.UInt32)

    def listing(describe: Any, source: dict[Any, Any]) -> ua.Variant:
        return ua.Variant([describe(each) for each in source.values()], _Type.ExtensionObject)

    space.compute(_SUMMARY, lambda: ua.Variant(summary()))
    for field in dataclasses.fields(ua.ServerDiagnosticsSummaryDataType):
        space.compute(f"{_SUMMARY}_{field.name}", partial(counter, field.name))
    for name, describe, source in (
        (f"{_SESSIONS}_SessionDiagnosticsArray", partial(_session, monitoring), sessions.by_token),
        (f"{_SESSIONS}_SessionSecurityDiagnosticsArray", _session_security, sessions.by_token),
        ("Server_ServerDiagnostics_SubscriptionDiagnosticsArray", _subscription, monitoring.subscriptions),
    ):
        space.compute(name, partial(listing, describe, source))
        space.readers[wire.standard(name)] = OPERATORS
    _set(space, "Server_ServerDiagnostics_SamplingIntervalDiagnosticsArray", [])


def _session(monitoring: Monitoring, session: Session) -> ua.SessionDiagnosticsDataType:
    given, subscriptions = session.parameters, monitoring.of(session)
    described = ua.SessionDiagnosticsDataType(
        session.id,
        given.SessionName,
        given.ClientDescription,
        given.ServerUri,
        given.EndpointUrl,
        ActualSessionTimeout=session.timeout_s * 1000,
        ClientConnectionTime=session.created,
        ClientLastContactTime=datetime.now(UTC) - timedelta(seconds=time.monotonic() - session.last_seen),
        CurrentSubscriptionsCount=len(subscriptions),
        CurrentMonitoredItemsCount=sum(len(each.items) for each in subscriptions.values()),
        CurrentPublishRequestsInQueue=len(session.publish_requests),
    )
    for service, count in _wrapped(session.requests + Counter(TotalRequest=session.requests.total())).items():
        if hasattr(described, f"{service}Count"):
            setattr(described, f"{service}Count", ua.ServiceCounterDataType(count))
    return described


def _session_security(session: Session) -> ua.SessionSecurityDiagnosticsDataType:
    described = ua.SessionSecurityDiagnosticsDataType(
        session.id,
        session.who,
        AuthenticationMechanism="UserName" if session.logged_in else "Anonymous",
        Encoding="UA Binary",
        TransportProtocol="opc.tcp",
        ClientCertificate=session.certificate,
    )
    if session.channel:
        described.SecurityMode, described.SecurityPolicyUri = session.channel.policy.Mode, session.channel.policy.URI
    return described


def _subscription(subscription: Subscription) -> ua.SubscriptionDiagnosticsDataType:
    return ua.SubscriptionDiagnosticsDataType(
        subscription.session.id,
        subscription.number,
        subscription.priority,
        subscription.interval_s * 1000,
        subscription.keep_alive_count,
        subscription.lifetime_count,
        subscription.most,
        subscription.enabled,
        UnacknowledgedMessageCount=len(subscription.sent),
        MonitoredItemCount=len(subscription.items),
        NextSequenceNumber=subscription.sequence,
        **_wrapped(subscription.counts),
    )


def _wrapped(counts: Counter[str]) -> dict[str, Any]:
    return {name: count % 2**32 for name, count in counts.items()}
