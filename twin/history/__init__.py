"""The journal of values and events, and its forwarder to InfluxDB. `historian.Historian` is the way in."""
