"""The main loop of one process, run standalone or managed by `up` through its standard input and output."""

import asyncio
import atexit
import gc
import importlib
import json
import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from exotherm.launcher.roles import CONSOLE, TWIN, Role
from exotherm.launcher.watching import watch
from twin import PACKAGES
from twin.config.endpoint import Endpoint, is_wildcard, network_addresses
from twin.config.settings import Settings
from twin.errors import UserError

STOP_GRACE_S = 8.0
READY = logging.INFO + 1  # the level of the record by which a managed twin or console gives its URL
STATUS = logging.INFO + 2  # and of those with what `up` shows, as JSON

_FROM_THE_TERMINAL = [getattr(signal, name) for name in ("SIGINT", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def run_until_stopped(
    work: Coroutine[Any, Any, None],
    signals: Iterable[int] = (signal.SIGTERM, *_FROM_THE_TERMINAL),
    on_start: Callable[[Callable[[], None]], None] = lambda stop: None,
) -> None:
    """Run `work` until it ends or a signal cancels it. It is cancelled only once, so its clean-up runs whole."""

    async def main() -> None:
        loop, task, asked = asyncio.get_running_loop(), asyncio.ensure_future(work), threading.Event()

        def stop(*_: object) -> None:
            if not asked.is_set() and not loop.is_closed():
                asked.set()
                loop.call_soon_threadsafe(task.cancel)

        for number in signals:
            if number != getattr(signal, "SIGHUP", None) or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, stop)
        on_start(stop)
        with suppress(asyncio.CancelledError):
            await task

    # The work closes what it has opened, so Python's last garbage collection would only delay the exit.
    atexit.register(gc.freeze)
    asyncio.run(main())


def serve_standalone(role: Role, settings: Settings, **options: Any) -> None:
    _log_with(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    if role is TWIN:
        options["on_ready"] = partial(_print_ready, settings.host)
    run_until_stopped(importlib.import_module(role.module).serve(role.narrow(settings), **options))


def _print_ready(host: str, endpoint: Endpoint) -> None:
    others = [Endpoint(address, endpoint.port).url for address in network_addresses(host)] if is_wildcard(host) else []
    print(f"Ready: {endpoint.url}", *others, sep="\n  Network   ", flush=True)


def serve_managed(role: Role) -> None:
    """Settings arrive on standard input, and its end is the order to stop: that holds even if `up` is killed."""
    for number in _FROM_THE_TERMINAL:
        signal.signal(number, signal.SIG_IGN)  # `up` gets these too, and stops the twin before its interlock
    _log_with(_AsJson())
    # On Windows, a thread that waits on standard input itself would block the loading of numpy's libraries.
    lifeline = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    settings, options = pickle.load(lifeline)
    if role.is_server:
        options["on_ready"] = lambda endpoint: logging.getLogger(__name__).log(READY, "%s", endpoint.url)
    elif role is CONSOLE:
        options["on_ready"] = lambda url: logging.getLogger(__name__).log(READY, "%s", url)
    heard = threading.Event()
    if tags := options.pop("shown", None):
        tell = partial(logging.getLogger(__name__).log, STATUS, "%s")
        options["on_serving"] = lambda server: watch(server, tags, heard, lambda status: tell(json.dumps(status)))
    stoppers: list[Callable[[], None]] = []

    def follow_launcher() -> None:
        while os.read(lifeline.fileno(), 1):  # past the buffer, whose lock Python needs in order to exit
            heard.set()
        for stop in stoppers:
            stop()
            time.sleep(STOP_GRACE_S)
        os._exit(0)

    threading.Thread(target=follow_launcher, daemon=True).start()
    try:
        serve = importlib.import_module(role.module).serve
        run_until_stopped(serve(settings, **options), [signal.SIGTERM], stoppers.append)
    except UserError as error:
        logging.getLogger(__name__).critical("%s", error)
        sys.exit(1)


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps([record.levelno, super().format(record)])


def _log_with(formatter: logging.Formatter) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
