"""Settings of the journal."""

from twin.config.documents import Section


class HistorySettings(Section):
    pass
