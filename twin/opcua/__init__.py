"""The OPC UA server. All that leans on asyncua's internals on the server's side is in this package."""
