"""Settings of the language model."""

from twin.config.documents import Section


class ModelSettings(Section):
    name: str = "claude-sonnet-5-6"
