"""Units of work: each is a pure function of its fields with a JSON result, so it can run anywhere and be kept."""

import hashlib
import inspect
import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context, parent_process
from multiprocessing.connection import wait
from pathlib import Path
from signal import SIG_IGN, SIGINT, signal
from threading import Thread
from typing import Any

from threadpoolctl import threadpool_limits

from exotherm.campaign.models.responses import Setup, Uncached
from exotherm.offline.policies import users_class
from supervisor.perception.detector import Detector
from twin.config.plant import Plant
from twin.config.scenario import Scenario
from twin.errors import UserError

Result = dict[str, Any]

_ROOT = Path(__file__).parents[2]
_SOURCES = ("twin", "interlock", "supervisor", "exotherm/offline", "exotherm/campaign")


@dataclass(frozen=True)
class Task:
    work: Callable[["Task"], Result]
    plant: Plant
    detector: Detector
    scenario: Scenario
    policy: str = "none"
    model: Setup | None = None

    def __call__(self) -> Result | None:
        """None if it needs a call to a model, and may not spend."""
        # One thread: the processes already fill the cores, and sums then come out alike on every worker.
        with threadpool_limits(1), suppress(Uncached):
            return self.work(self)
        return None

    @property
    def key(self) -> str:
        """Changes with anything that could change the result, the code included."""
        scenario = self.scenario.model_dump_json(exclude={"description"})
        identity = (self.work.__name__, self.plant.digest, repr(self.detector), scenario, self.policy)
        behaviour = (_code_digest("none"), self.model.identity) if self.model else _code_digest(self.policy)
        return hashlib.sha256(repr((identity, behaviour)).encode()).hexdigest()[:24]


@cache
def _code_digest(policy: str) -> str:
    files = sorted(path for folder in _SOURCES for path in (_ROOT / folder).rglob("*.py"))
    if ":" in policy:
        files += sorted(Path(inspect.getfile(users_class(policy))).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def complete(
    tasks: Sequence[Task], folder: Path, scheduler: str | None, on_progress: Callable[[int, int], None]
) -> dict[str, Result]:
    """Every task's result, by key. Each is kept in `folder` as it arrives, so an interruption loses only a few."""
    folder.mkdir(parents=True, exist_ok=True)
    unique = {task.key: task for task in tasks}
    results = {key: kept for key in unique if (kept := _read(folder / f"{key}.json")) is not None}
    on_progress(len(results), len(unique))
    if len(results) < len(unique):
        with _executor(scheduler) as executor:
            waiting = {executor.submit(task): key for key, task in unique.items() if key not in results}
            try:
                for done, future in enumerate(as_completed(waiting), len(results) + 1):
                    if (result := future.result()) is not None:
                        text = json.dumps(result)
                        (folder / f"{waiting[future]}.json").write_text(text, encoding="utf-8")
                        results[waiting[future]] = json.loads(text)
                    on_progress(done, len(unique))
            except BrokenProcessPool:
                raise UserError("a worker process died. The same command goes on from where this one got to.") from None
            finally:
                for future in waiting:
                    future.cancel()
    return results


def _read(path: Path) -> Result | None:
    try:
        result: Result = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # not begun, or cut short by the interruption
        return None
    return result


@contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None:
        with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=_follow_parent) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise UserError('--scheduler needs Dask. Install the extra: pip install ".[dask]"') from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"--scheduler: cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive it."""
    signal(SIGINT, SIG_IGN)
    parent = parent_process()
    assert parent is not None

    def leave() -> None:
        wait([parent.sentinel])
        os._exit(1)

    Thread(target=leave, daemon=True).start()
