"""One open page: its WebSocket on one side, its user's OPC UA session on the other. They end together."""

import asyncio
import logging
from contextlib import AsyncExitStack, nullcontext, suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.websockets import WebSocket, WebSocketDisconnect

from exotherm.console.description import describe
from exotherm.console.lockout import LoginLockout
from exotherm.console.requests import REQUESTS, event_fields
from exotherm.console.tickets import PEOPLE, Login, Tickets, console_folder
from twin.client import ConnectionLost, LockedOut, LoginRefused, PlantClient, not_after
from twin.config.endpoint import find_endpoint, is_loopback
from twin.config.settings import Passwords, Settings
from twin.errors import UserError, choose
from twin.tags.declarations import User

MAX_PAGES = 32
MAX_REQUESTS = 32
LOGIN_S = 10.0
PUBLISH_S = 0.1
BEAT_S = 0.5
_RENEW_S = 600

log = logging.getLogger(__name__)


class _Hello(BaseModel):
    """A ticket, a name and password, or neither."""

    ticket: str | None = Field(None, max_length=2000)
    user: str | None = Field(None, max_length=100)
    password: str = Field("", max_length=1000)


class _Request(BaseModel):
    """`deadline` is when, by the plant's clock, the page will say that it has lost the plant."""

    id: int
    request: str
    deadline: float | None = Field(None, ge=0, le=1e11)
    arguments: dict[str, Any] = {}


class Sessions:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._tickets = settings, Tickets(settings.state_dir)
        self._lockout, self._pages = LoginLockout(settings.server), 0

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        try:
            await self._serve(socket)
        except* (WebSocketDisconnect, TimeoutError):
            pass
        except* ValidationError:
            await _close(socket, "down", "the console did not understand this page. Reload it.")
        except* LoginRefused as errors:
            await _close(socket, "refused", str(errors.exceptions[0]))
        except* UserError as errors:
            await _close(socket, "down", str(errors.exceptions[0]))

    async def _serve(self, socket: WebSocket) -> None:
        async with asyncio.timeout(LOGIN_S):
            hello = _Hello.model_validate_json(await _receive(socket))
        login = self._login(hello)
        if self._pages >= MAX_PAGES:
            raise UserError(f"the console already serves {MAX_PAGES} pages. Close one.")
        self._pages += 1
        try:
            async with AsyncExitStack() as session:
                async with self._lockout.attempt(login.user) if login and not hello.ticket else nullcontext():
                    plant = await session.enter_async_context(self._client(socket, login))
                await _Page(socket, plant, login, self._tickets).run()
        except LoginRefused as refusal:
            if hello.ticket and isinstance(refusal, LockedOut):  # by some other client; the ticket is still good
                raise UserError(str(refusal)) from None
            raise LoginRefused(_for_a_person(refusal) if login else "") from None
        finally:
            self._pages -= 1

    def _login(self, hello: _Hello) -> Login | None:
        try:
            if hello.ticket:
                return self._tickets.open(hello.ticket)
            return Login(User(choose(hello.user, PEOPLE, "user")), hello.password) if hello.user else None
        except UserError as error:
            raise LoginRefused(str(error)) from None

    def _client(self, socket: WebSocket, login: Login | None) -> PlantClient:
        if login:
            return PlantClient(self._settings, login.user, password=login.password)
        # The plant admits anonymous viewers from its own machine, and must not take a distant browser for one.
        endpoint = find_endpoint(self._settings)
        if not (socket.client and is_loopback(socket.client.host) and is_loopback(endpoint.host)):
            raise LoginRefused
        without_passwords = {"state_dir": console_folder(self._settings.state_dir), "passwords": Passwords()}
        return PlantClient(self._settings.model_copy(update=without_passwords | endpoint._asdict()))


class _Page:
    def __init__(self, socket: WebSocket, plant: PlantClient, login: Login | None, tickets: Tickets) -> None:
        self._socket, self._plant, self._login, self._tickets = socket, plant, login, tickets
        self._answering: set[asyncio.Task[None]] = set()
        self._time = 0.0

    async def run(self) -> None:
        plant, socket, opened = self._plant, self._socket, await self._plant.now()
        async with plant.subscribe(interval_s=PUBLISH_S) as changes, plant.events() as events:
            await _send(socket, "welcome", user=self._login and plant.user, plant=describe(plant, not self._login))

            async def pass_values() -> None:
                async for changed in changes:
                    values = {name: (reading.value, reading.status) for name, reading in changed.items()}
                    newest = max((reading.timestamp for reading in changed.values()), default=opened)
                    await _send(socket, "values", values=values, time=self._latest(newest))

            async def pass_events() -> None:
                async for event in events:
                    await _send(socket, "event", event=event_fields(event), standing=event.time < opened)

            async with asyncio.TaskGroup() as tasks:
                for work in (self._renew_ticket(), pass_values(), pass_events(), self._beat()):
                    tasks.create_task(work)
                while True:
                    request = _Request.model_validate_json(await _receive(socket))
                    if len(self._answering) >= MAX_REQUESTS:
                        await _send(socket, "reply", id=request.id, error="Too many requests are waiting.")
                    else:
                        self._answering.add(task := tasks.create_task(self._answer(request)))
                        task.add_done_callback(self._answering.discard)

    async def _beat(self) -> None:
        """Each heartbeat makes a round trip to the plant, so the page notices a frozen twin too."""
        while True:
            await _send(self._socket, "beat", time=self._latest(await self._plant.now()))
            await asyncio.sleep(BEAT_S)

    def _latest(self, moment: datetime) -> float:
        """Trends run on the plant's clock, as its history does, whatever this machine's says."""
        self._time = max(self._time, moment.timestamp())
        return self._time

    async def _renew_ticket(self) -> None:
        while self._login:
            await _send(self._socket, "ticket", ticket=self._tickets.seal(self._login))
            await asyncio.sleep(_RENEW_S)

    async def _answer(self, request: _Request) -> None:
        try:
            handler = REQUESTS[choose(request.request, REQUESTS, "request")]
            with not_after(None if request.deadline is None else datetime.fromtimestamp(request.deadline, UTC)):
                outcome = {"result": await handler(self._plant, **request.arguments)}
        except ConnectionLost:
            raise
        except UserError as error:
            outcome = {"error": str(error)}
        except ValidationError as error:
            problem = error.errors()[0]
            outcome = {"error": f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."}
        except Exception:
            log.exception("The request %r failed.", request.request)
            outcome = {"error": "The console failed at that. Its log has the cause."}
        await _send(self._socket, "reply", id=request.id, **outcome)


def _for_a_person(refusal: LoginRefused) -> str:
    """The client's advice on variables and flags is no help at a login form."""
    return "Wrong password. `exotherm logins` prints them." if "the password of" in str(refusal) else str(refusal)


async def _receive(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("text") or ""


async def _send(socket: WebSocket, kind: str, **fields: Any) -> None:
    text = to_json({"type": kind, **fields}, inf_nan_mode="null").decode()
    try:
        await socket.send_text(text)
    except RuntimeError:  # it was closed while this task waited
        raise WebSocketDisconnect from None


async def _close(socket: WebSocket, kind: str, reason: str) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):
        await _send(socket, kind, reason=reason)
        await socket.close()
