"""Runs calls on this machine's cores or on a Dask cluster, and stops them at once when asked."""

import os
import signal
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import get_context, parent_process, resource_tracker
from multiprocessing.connection import Connection, wait
from threading import Thread, current_thread, main_thread
from typing import Any

import psutil

from twin.errors import UserError

Calls = Mapping[str, Callable[[], Any]]
Answers = Generator[tuple[str, Any], None, None]


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Ctrl-C waits for the end of the block, and on POSIX never reaches a process that was started in it."""
    if current_thread() is not main_thread():
        yield
        return
    pressed = []
    usual = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        with ExitStack() as stack:
            if hasattr(signal, "pthread_sigmask"):
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def on_this_machine(calls: Calls) -> Answers:
    """Each key and its answer, as they come. Closing the generator kills the workers.

    `ProcessPoolExecutor` cannot do that: it waits for running calls, and hangs if a worker is killed as it answers.
    """
    context, waiting = get_context("spawn"), iter(calls.items())
    processes, busy = [], dict[Any, str]()

    def give_work(pipe: Any) -> None:
        if (following := next(waiting, None)) is not None:
            busy[pipe] = following[0]
            pipe.send(following[1])

    if os.name == "posix":
        resource_tracker.ensure_running()  # starting it unblocks SIGINT, so that must not happen below
    try:
        pipes = []
        with interrupt_deferred():
            for _ in range(min(len(calls), _cores())):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs,))
                process.start()
                processes.append(process)
                pipes.append(ours)
                theirs.close()
        for pipe in pipes:
            give_work(pipe)
        while busy:
            ready: Any = wait(list(busy))[0]
            key, answer = busy.pop(ready), ready.recv()
            give_work(ready)
            yield key, answer
    except (EOFError, ConnectionError):
        raise UserError("a worker process died. It may have run out of memory, or a policy may have crashed.") from None
    finally:
        with interrupt_deferred():
            for process in processes:
                with suppress(psutil.NoSuchProcess):  # a policy may have started processes of its own
                    for descendant in psutil.Process(process.pid).children(recursive=True):
                        descendant.kill()
                process.kill()
                process.join()


def on_cluster(calls: Calls, scheduler: str) -> Answers:
    """As `on_this_machine`. Closing the generator cancels what has not begun."""
    try:
        from distributed import Client, as_completed
    except ModuleNotFoundError:
        raise UserError('--scheduler needs Dask. Install the extra: pip install ".[dask]"') from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"--scheduler: cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        keys = {client.submit(call, pure=False): key for key, call in calls.items()}
        for future in as_completed(keys, loop=client.loop):
            yield keys[future], future.result()


def _cores() -> int:
    """Windows can wait on no more than 63 pipes."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else min(os.cpu_count() or 1, 60)


def _serve(pipe: Connection) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = parent_process()
    assert parent is not None

    def leave() -> None:
        wait([parent.sentinel])
        os._exit(1)

    Thread(target=leave, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(pipe.recv()())
