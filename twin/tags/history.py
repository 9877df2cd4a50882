"""The tags that tell how the history is doing."""

from twin.tags.alarms import Priority, on_flag
from twin.tags.declarations import Kind, Tag, Unit

# Too long to keep every change of: the journal samples these, as often as it repeats an unchanged value.
SAMPLED = frozenset({"Supervisor.Forecast"})
# The journal keeps each alarm's state as a series of these, so that a timeline shows alarms older than its range.
ALARM_LEVELS = ("normal", "out of service", "shelved", "returned unacknowledged", "acknowledged", "unacknowledged")


def history_unit() -> Unit:
    tags = (
        Tag("History.Failing", "The journal cannot be written", kind=Kind.FLAG),
        Tag("History.Status", "Whether the journal is recording, and if not, why", kind=Kind.TEXT),
        Tag("History.Size", "Size of the journal", unit="MB", high=1e7),
        Tag("History.Lost", "Values and events dropped while the journal was failing", kind=Kind.COUNT, high=2**32 - 1),
        Tag("History.Backlog", "Values and events not yet in InfluxDB", kind=Kind.COUNT, high=2**32 - 1),
        Tag("History.InfluxFailing", "InfluxDB has taken nothing for a while", kind=Kind.FLAG),
        Tag("History.InfluxStatus", "Whether InfluxDB is being written, and if not, why", kind=Kind.TEXT),
    )
    alarms = (
        on_flag(
            "History.JOURNAL",
            "History.Failing",
            "History is not being saved: the disk is full or failing. See History.Status.",
            Priority.MEDIUM,
        ),
        on_flag(
            "History.INFLUX",
            "History.InfluxFailing",
            "History is not reaching InfluxDB and waits in the journal. See History.InfluxStatus.",
            Priority.LOW,
        ),
    )
    return Unit("Historian", "The journal and its forwarder", {"History": "The journal"}, tags, alarms=alarms)
