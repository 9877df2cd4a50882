"""Service calls as any client may make them, with nothing of twin.client in between."""

from contextlib import asynccontextmanager

from asyncua import Client, ua
from asyncua.ua.ua_binary import struct_from_binary

from twin.config.secrets import known_password
from twin.tags.declarations import User

VALUE = ua.AttributeIds.Value


def node(name):
    return ua.NodeId(name, 2) if isinstance(name, str) else ua.NodeId(name) if isinstance(name, int) else name


class Raw:
    def __init__(self, client):
        self.client = client

    async def send(self, service, *fields, **named):
        request = getattr(ua, f"{service}Request")(Parameters=getattr(ua, f"{service}Parameters")(*fields, **named))
        return struct_from_binary(
            getattr(ua, f"{service}Response"), await self.client.uaclient.protocol.send_request(request)
        )

    async def read(self, names, attribute=VALUE):
        targets = [ua.ReadValueId(node(name), attribute) for name in names]
        return (await self.send("Read", 0, ua.TimestampsToReturn.Both, targets)).Results

    async def write(self, *writes):
        values = [
            ua.WriteValue(node(name), VALUE, Value=value if isinstance(value, ua.DataValue) else ua.DataValue(value))
            for name, value in writes
        ]
        return [status.name for status in (await self.send("Write", values)).Results]

    async def call(self, owner, method, *arguments):
        return (await self.result_of(owner, method, *arguments)).StatusCode.name

    async def result_of(self, owner, method, *arguments):
        wanted = ua.CallMethodRequest(node(owner), node(method), [ua.Variant(argument) for argument in arguments])
        return (await self.send("Call", [wanted])).Results[0]

    async def subscribe(self, interval_ms=10, lifetime=60_000, keep_alive=10, most=0):
        return (
            await self.send("CreateSubscription", interval_ms, lifetime, keep_alive, most, True)
        ).Parameters.SubscriptionId

    async def monitor(self, subscription, names, attribute=VALUE, mode=ua.MonitoringMode.Reporting, **options):
        options = {"SamplingInterval": 0, "QueueSize": 100, "DiscardOldest": True} | options
        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(node(name), attribute), mode, ua.MonitoringParameters(handle, **options)
            )
            for handle, name in enumerate(names)
        ]
        return (await self.send("CreateMonitoredItems", subscription, ua.TimestampsToReturn.Both, items)).Results

    async def publish(self, *acknowledged):
        return (await self.send("Publish", [ua.SubscriptionAcknowledgement(*each) for each in acknowledged])).Parameters

    async def drain(self):
        """Every notification up to the next keep-alive. The first message may be a keep-alive that was long due."""
        found, messages = [], 0
        while (data := (await self.publish()).NotificationMessage.NotificationData) or not messages:
            messages += 1
            for notification in data or ():
                found += getattr(notification, "MonitoredItems", None) or notification.Events
        return found


@asynccontextmanager
async def opened(plant, host="127.0.0.1"):
    """A channel with no session."""
    client = Client(f"opc.tcp://{host}:{plant.port}", timeout=30)
    await client.connect_sessionless()
    try:
        yield client
    finally:
        client.disconnect_socket()


@asynccontextmanager
async def session(plant, user=None, password=None):
    async with opened(plant) as client:
        await client.create_session()
        await client.activate_session(
            user and str(user), password or (user and known_password(plant.settings, User(user)))
        )
        yield Raw(client)
        if client.uaclient.protocol and not client.uaclient.protocol.is_closed:
            await client.uaclient.close_session(True)
