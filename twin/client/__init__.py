"""The typed OPC UA client that the interlock, the supervisor, the console and the commands all use."""

from twin.client.connection import ConnectionLost, LockedOut, LoginRefused, not_after
from twin.client.plant import PlantClient
from twin.client.records import Event, Reading

__all__ = ["ConnectionLost", "Event", "LockedOut", "LoginRefused", "PlantClient", "Reading", "not_after"]
