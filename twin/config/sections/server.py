"""Settings of the OPC UA server."""

from ipaddress import IPv4Network, IPv6Network

from pydantic import Field

from twin.config.documents import Section


class ServerSettings(Section):
    names: tuple[str, ...] = Field((), description="Further host names and addresses for the server's certificate")
    plain_controllers: tuple[IPv4Network | IPv6Network, ...] = Field(
        (), description="Addresses or networks from which `controller` may log in without encryption"
    )
    max_sessions: int = Field(100, ge=1, le=10_000, description="Sessions, besides the interlock's and supervisor's")
    max_subscriptions: int = Field(50, ge=1, le=10_000, description="Subscriptions of one session")
    max_monitored_items: int = Field(20_000, ge=1, le=1_000_000, description="Monitored items of all sessions")
    max_failed_logins: int = Field(5, ge=1, le=1000, description="Wrong passwords in a row before a lockout")
    lockout_s: float = Field(30.0, gt=0, le=3600, description="How long that user is then refused from that address")
