"""The tags that tell how the history is doing."""

from twin.tags.declarations import Unit


def history_unit() -> Unit:
    return Unit("History", "The journal", {}, ())
