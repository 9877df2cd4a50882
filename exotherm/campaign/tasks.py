"""Units of work with JSON results, which can run anywhere, and the rule for which results are used again."""

import hashlib
import json
import shutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from threadpoolctl import threadpool_limits

from exotherm.campaign.models.responses import Setup, Uncached
from exotherm.campaign.provenance import Provenance, provenance
from exotherm.campaign.reloading import import_afresh
from exotherm.campaign.workers import on_cluster, on_this_machine
from exotherm.cli import writing
from supervisor.perception.detector import Detector
from twin.config.scenario import Scenario
from twin.description.plant import Plant
from twin.errors import UserError

Result = dict[str, Any]

_UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Task:
    work: Callable[["Task"], Result]
    plant: Plant
    detector: Detector
    scenario: Scenario
    policy: str = "none"
    model: Setup | None = None
    believed: Plant | None = None  # the supervisor's plant, if it is not `plant`

    @property
    def pure(self) -> bool:
        """Whether the key covers every input. A user's policy may read anything, and a model's responses may change."""
        return self.model is None and ":" not in self.policy

    @cached_property
    def key(self) -> str:
        scenario = self.scenario.model_dump_json(exclude={"description"})
        detector = json.dumps(asdict(self.detector), default=lambda array: array.tolist())
        identity = (
            self.work.__name__,
            self.plant.digest,
            self.believed and self.believed.digest,
            detector,
            scenario,
            self.policy,
        )
        return hashlib.sha256(repr((identity, self.model and self.model.identity, provenance())).encode()).hexdigest()[
            :24
        ]


class _Answer(NamedTuple):
    """With neither result nor error, the task needs a call to a model and may not spend."""

    provenance: Provenance
    result: str | None = None
    error: str | None = None


@contextmanager
def campaign_cache(folder: Path, resume: bool) -> Iterator[None]:
    """The results of impure tasks last only until their campaign ends, or another begins without `resume`."""
    with writing(folder):
        if not resume and (folder / _UNFINISHED).exists():
            shutil.rmtree(folder / _UNFINISHED)
        (folder / _UNFINISHED).mkdir(parents=True, exist_ok=True)
    yield
    shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)


def complete(
    tasks: Sequence[Task], folder: Path, scheduler: str | None, on_progress: Callable[[int, int], None]
) -> dict[str, Result]:
    """Every task's result, by key. Each is kept in `folder` as it arrives, so an interruption loses only a few."""
    unique = {task.key: task for task in tasks}
    paths = {key: (folder if task.pure else folder / _UNFINISHED) / f"{key}.json" for key, task in unique.items()}
    results = {key: kept for key, path in paths.items() if (kept := _read(path)) is not None}
    on_progress(len(results), len(unique))
    campaign = uuid4().hex
    if calls := {key: partial(_attempt, task, campaign) for key, task in unique.items() if key not in results}:
        with closing(on_cluster(calls, scheduler) if scheduler else on_this_machine(calls)) as answers:
            for done, (key, answer) in enumerate(answers, len(results) + 1):
                if answer.provenance.code != provenance().code:
                    raise UserError(
                        "a worker runs other Exotherm code than this command. "
                        + ("Install the same on each worker, and restart them." if scheduler else "Run it again.")
                    )
                if answer.error:
                    raise UserError(answer.error)
                if answer.result:
                    results[key] = json.loads(answer.result)
                    if answer.provenance == provenance():
                        with writing(folder):
                            paths[key].write_text(answer.result, encoding="utf-8")
                on_progress(done, len(unique))
    return results


def _attempt(task: Task, campaign: str) -> _Answer:
    origin = provenance()
    try:
        if task.model is None and not task.pure:
            import_afresh(task.policy, campaign)
        # One thread: the processes already fill the cores, and sums then come out alike on every worker.
        with threadpool_limits(1):
            return _Answer(origin, json.dumps(task.work(task)))
    except Uncached:
        return _Answer(origin)
    except UserError as error:
        return _Answer(origin, error=str(error))
    except (Exception, SystemExit):  # noqa: BLE001  # sent as text, since a user's exception may not survive pickling
        failed = f"policy {task.policy} failed with seed {task.scenario.seed}:"
        return _Answer(origin, error=f"{failed}\n{traceback.format_exc().rstrip()}")


def _read(path: Path) -> Result | None:
    try:
        result: Result = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # not begun, or cut short by the interruption
        return None
    return result
