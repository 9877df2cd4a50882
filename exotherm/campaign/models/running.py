"""Runs a campaign's language-model tasks from cached responses, or else with new calls once the user agrees to pay."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from exotherm.campaign.models.consent import Consent
from exotherm.campaign.models.responses import Allowance, Setup, Uncached
from exotherm.campaign.models.spending import estimate
from exotherm.campaign.models.variants import DIAGNOSERS, Variant, variant_of
from exotherm.campaign.scoring import score_run
from exotherm.campaign.statistics import macro_f1, unscored
from exotherm.campaign.tasks import Result, Task, complete
from exotherm.campaign.watching import ask_model
from supervisor.llm.access import find_access
from supervisor.perception.detector import Detector
from twin.config.scenario import Scenario
from twin.config.sections.model import ModelSettings
from twin.description.plant import Plant
from twin.errors import UserError

Tasks = Mapping[tuple[str, int, str], Task]  # by condition, seed and policy


@dataclass(frozen=True)
class Models:
    settings: ModelSettings
    folder: Path
    consent: Consent

    def tasks(
        self, policies: Sequence[str], plant: Plant, detector: Detector, cases: Mapping[tuple[str, int], Scenario]
    ) -> Tasks:
        setups = {name: Setup.of(v, self.settings, plant, self.folder) for name in policies if (v := variant_of(name))}
        return {
            (*case, name): Task(
                ask_model if setup.kind in DIAGNOSERS else score_run, plant, detector, scenario, name, setup
            )
            for name, setup in setups.items()
            for case, scenario in cases.items()
        }

    def complete(
        self, tasks: Sequence[Task], cache: Path, on_progress: Callable[[int, int], None]
    ) -> dict[str, Result]:
        """These always run locally, because a cluster has neither the cached responses nor the API key."""
        results = complete(tasks, cache, None, on_progress) if self.folder.is_dir() or self.consent.offline else {}
        if wanting := [(task, task.model) for task in tasks if task.model and task.key not in results]:
            with self._allowance([setup for _, setup in wanting]) as allowance:
                paid = [replace(task, model=replace(setup, allowance=allowance)) for task, setup in wanting]
                results |= complete(paid, cache, None, on_progress)
        return results

    @contextmanager
    def for_one_run(self, variant: Variant, plant: Plant) -> Iterator[Setup]:
        """With no model to call, the kept responses may still be enough."""
        setup = Setup.of(variant, self.settings, plant, self.folder)
        if not self.consent.offline and (find_access(setup.settings) or not self.folder.is_dir()):
            with self._allowance([setup]) as allowance:
                yield replace(setup, allowance=allowance)
            return
        try:
            yield setup
        except Uncached:
            raise self._lacking(1) from None

    @contextmanager
    def _allowance(self, runs: Sequence[Setup]) -> Iterator[Allowance]:
        if self.consent.offline:
            raise self._lacking(len(runs))
        limit_usd = self.consent.limit_usd(estimate(runs))
        with TemporaryDirectory() as scratch:
            yield Allowance(limit_usd, Path(scratch, "spent.json"))

    def _lacking(self, runs: int) -> UserError:
        return UserError(
            f"No model may be called, and {self.folder} lacks a response for {runs} of the runs. Another model, "
            "prompt, scenario or release asks other questions."
        )

    @staticmethod
    def summary(tasks: Tasks, results: Mapping[str, Result]) -> dict[str, Any]:
        return {
            policy: _summary([(seed, task) for (_, seed, name), task in tasks.items() if name == policy], results)
            for policy in dict.fromkeys(name for *_, name in tasks)
        }


def _summary(runs: Sequence[tuple[int, Task]], results: Mapping[str, Result]) -> dict[str, Any]:
    setup, totals = runs[0][1].model, Counter[str]()
    assert setup is not None
    for _, task in runs:
        totals.update(results[task.key]["model"])
    latency_s = totals.pop("latency_s") / max(totals["calls"], 1)
    summary: dict[str, Any] = {"model": setup.settings.name, **totals, "mean_latency_s": latency_s}
    if setup.kind in DIAGNOSERS:
        rows = [(w["truth"], w["diagnosis"], seed) for seed, task in runs for w in results[task.key]["windows"]]
        too_short = unscored("no run lasts a minute past its onset")
        summary["macro_f1"] = macro_f1(*zip(*rows, strict=True)) if rows else too_short
    return summary
