"""The supervisor's end of its link to the twin: one ordered stream of messages in, setpoints and replies out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from twin.client.plant import PlantClient
from twin.errors import Refusal
from twin.tags.declarations import User


@dataclass(frozen=True)
class Frame:
    """One plant second. `packed` is for `Measurements.from_bytes`. Answer each one, after any `submit` that it prompts.

    `skipped` counts the frames dropped just before it, which happens only once the supervisor has been left behind.
    A shadow's frames may be `lacking` tags, and say in `doubt` why no advice may rest on them. While it sees nothing
    of its plant, `packed` is empty. `origin` is the number that the run had before any restart of the twin.
    """

    number: int
    run: int
    time_s: float
    skipped: int
    packed: bytes
    lacking: Sequence[str] = ()
    doubt: str = ""
    origin: int = 0
    is_shadow: bool = False


@dataclass(frozen=True)
class Ruling:
    """An operator's approval or rejection of the proposal `id`. It arrives at once, also while the plant is paused."""

    run: int
    time_s: float
    id: str
    approved: bool
    user: str


@dataclass(frozen=True)
class Landing:
    """What became of a submitted setpoint. `refusal` is None if it took effect."""

    run: int
    time_s: float
    tag: str
    old: float
    new: float
    refusal: str | None


@dataclass(frozen=True)
class Request:
    """A user's question or tool call. The twin vouches for `user` and `session`; `kind` and `payload` are theirs."""

    id: int
    user: User
    session: str
    kind: str
    payload: str


Message = Frame | Ruling | Landing | Request


class SupervisorLink:
    """`link = await SupervisorLink.attach(client)`, then `async for message in link`. It lasts as long as the client.

    Only one task may receive. Any task may answer, submit and reply meanwhile.
    """

    def __init__(self, client: PlantClient) -> None:
        self.client = client

    @classmethod
    async def attach(cls, client: PlantClient) -> Self:
        """Refused if the twin runs other plant parameters, or has a supervisor that still answers. Compile first."""
        own = client.settings.supervisor_plant
        await client.call("Supervisor.Attach", own.table.interface if own else client.settings.plant.digest)
        return cls(client)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        return await self.receive()

    async def receive(self) -> Message:
        text, packed = await self.client.call("Supervisor.Receive")
        fields = json.loads(text)
        match fields.pop("type"):
            case "frame":
                return Frame(**fields, packed=packed or b"")
            case "ruling":
                return Ruling(**fields)
            case "landing":
                return Landing(**fields)
        return Request(**fields | {"user": User(fields["user"])})

    async def answer(self, frame: Frame) -> None:
        """Release lockstep, and show that the supervisor is alive."""
        await self.client.call("Supervisor.Answer", frame.number)

    async def submit(self, run: int, data_time_s: float, setpoints: Mapping[str, float]) -> None:
        """All or none; a `Landing` follows for each. The run and time are those of the frame that they rest on.

        Refused if that frame is of another run or over 5 s old, or an operator has acted since.
        """
        values = json.dumps({tag: float(value) for tag, value in setpoints.items()})
        await self.client.call("Supervisor.Submit", run, data_time_s, values)

    async def reply(self, request: Request, text: str) -> None:
        """Goes to the caller alone. If the caller has left, it is dropped."""
        await self.client.call("Supervisor.Reply", request.id, "", text)

    async def refuse(self, request: Request, reason: str, refusal: Refusal = Refusal.WRONG_MODE) -> None:
        """The caller gets `Refused(refusal, reason)`."""
        await self.client.call("Supervisor.Reply", request.id, refusal.value, reason)
