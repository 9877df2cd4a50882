"""What the server needs of the plant behind it."""

from collections.abc import Sequence
from typing import Any, Protocol

from twin.history.historian import Historian
from twin.history.records import Event
from twin.plc.alarms import Alarms, Change
from twin.tags.declarations import Tag, User, Value
from twin.tags.methods import Method
from twin.tags.table import TagTable


class Caller(Protocol):
    """A session. `name` is unique and no secret."""

    name: str
    user: User
    logged_in: bool


class Backend(Protocol):
    """Every call comes between two scans. A `UserError` is a refusal, and must have changed nothing."""

    table: TagTable
    alarms: Alarms
    history: Historian

    @property
    def time_s(self) -> float: ...

    def stamp(self) -> int:
        """UTC in microseconds, later than every earlier stamp."""

    def read(self, tag: Tag) -> Value: ...

    def write(self, caller: Caller, tag: Tag, value: object) -> None: ...

    def call(self, caller: Caller, method: Method, arguments: list[Any]) -> Any:
        """None, the one output or a tuple of them; or an awaitable of that. Rights and types have been checked."""

    def publish(self) -> None:
        """Bring the server's values up to date."""

    def record(self, event: Event) -> None: ...

    def announce(self, changes: Sequence[Change]) -> None: ...

    def caller_left(self, caller: Caller) -> None: ...
