"""Settings of the OPC UA server."""

from twin.config.documents import Section


class ServerSettings(Section):
    pass
