"""A child process of `up`, which starts it, reads its output, restarts it and stops it."""

import asyncio
import json
import logging
import os
import pickle
import re
import signal
import sys
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from exotherm.launcher.roles import SUPERVISOR, Role
from exotherm.launcher.serving import READY, STATUS, STOP_GRACE_S
from twin.config.sections.model import is_model_variable
from twin.config.settings import PREFIX, Settings
from twin.errors import UserError

Say = Callable[[str, str, int], None]

_LONGEST_PAUSE_S = 30.0
_HEALTHY_AFTER_S = 20.0
_SHOWN_ONLY_STANDALONE = ("Waiting:", "Listening on")
_LONGEST_LINE = 2**24
_KEPT_LINES = 60
_EXCEPTION = re.compile(r"(?:\s*\| )?((?:[\w.]*(?:Error|Exception)\b|Fatal Python error:).*)")


def account_of_end(name: str, code: int, output: Sequence[str]) -> str:
    """How a process ended and, if it said so, why: the last exception in its output, or else its last line."""
    how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"ended with code {code}"
    lines = [line for line in output if line.strip()]
    found = [(place, match[1]) for place, line in enumerate(lines) if (match := _EXCEPTION.match(line))]
    if not found:
        return f"{name} {how}: {lines[-1].strip()}" if lines and code > 0 else f"{name} {how}."
    place, exception = found[-1]
    rest = [line for line in lines[place + 1 :] if not line.startswith(" ")]  # of a message with several lines
    return " ".join([f"{name} {how}: {exception}", *rest])


class Child:
    """`settings` and `options` are what its next start gets. Until `restarts` is set, its end is an error."""

    def __init__(self, role: Role, settings: Settings, say: Say, **options: Any) -> None:
        self.role, self.settings, self.options, self.restarts = role, settings, options, False
        self._say, self._complaint, self._stopping = say, "", False
        self.ready: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._process: Process | None = None
        self.statuses: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self.withheld: str | None = None  # a variable that holds another process's secret
        # What it printed outside its log, such as a traceback.
        self.output: deque[str] = deque(maxlen=_KEPT_LINES)

    async def keep_running(self) -> None:
        pause_s = self.role.restart_s
        while not self._stopping:
            started = time.monotonic()
            code = await self._run()
            if self._stopping:
                return
            if not self.restarts:
                raise UserError(self._complaint or account_of_end(f"the {self.role.name}", code, self.output))
            if time.monotonic() - started > _HEALTHY_AFTER_S:
                pause_s = self.role.restart_s
            self._say("up", f"The {self.role.name} ended with code {code}. Restarting in {pause_s:g} s.", logging.ERROR)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _run(self) -> int:
        # -P keeps a user's own twin.py or supervisor.py, in the working folder, from standing in for ours.
        command = (sys.executable, "-P", "-m", "exotherm.launcher", self.role.name)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name != self.withheld
            and not name.upper().startswith(PREFIX)
            and (self.role is SUPERVISOR or not is_model_variable(name))
        }
        environment = {"OPENBLAS_NUM_THREADS": "1", "PYDANTIC_DISABLE_PLUGINS": "__all__"} | inherited
        self._process = process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, env=environment, limit=_LONGEST_LINE
        )
        assert process.stdin
        assert process.stdout
        if self._stopping:
            process.kill()
        process.stdin.write(pickle.dumps((self.role.narrow(self.settings), self.options)))
        async for line in process.stdout:
            self._hear(line.decode(errors="replace").rstrip())
        process.stdin.close()
        return await process.wait()

    def _hear(self, line: str) -> None:
        try:
            level, text = json.loads(line)
        except (ValueError, TypeError):
            level, text = logging.WARNING, line
            self.output.append(line)
        if level == READY:
            with suppress(asyncio.InvalidStateError):
                self.ready.set_result(text)
        elif level == STATUS:
            self.statuses.put_nowait(json.loads(text))
            if not self._stopping and self._process and self._process.stdin:
                self._process.stdin.write(b"\n")  # asks for the next
        elif level == logging.CRITICAL and not self.restarts:
            self._complaint = text
        elif level > logging.INFO or not (self._stopping or text.startswith(_SHOWN_ONLY_STANDALONE)):
            self._say(self.role.name, text, level)

    def wind_down(self) -> None:
        """From here on its end is expected."""
        self._stopping = True

    async def stop(self) -> None:
        if (process := self._process) and process.stdin and process.returncode is None:
            process.stdin.close()
            try:
                async with asyncio.timeout(STOP_GRACE_S):
                    await process.wait()
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
