"""The model as a diagnoser, on the same windows as the estimator and the classifiers. It is not told their answers."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, create_model

from exotherm.campaign.models.responses import Responses, Setup
from exotherm.campaign.models.variants import DIAGNOSER
from supervisor.assistant.briefing import with_data
from supervisor.assistant.trends import rounded, summarise
from supervisor.llm.loop import Cycle
from supervisor.llm.messages import ModelFailed
from supervisor.llm.tools import Arguments
from supervisor.perception.detector import Detector
from supervisor.perception.diagnosis import NO_FAULT
from twin.compiled import Array
from twin.description.plant import Plant

NO_ANSWER = "no answer"

_TASK = (
    "Above are the last minutes of the plant's signals{residuals}. Nobody has moved a setpoint to correct anything. "
    "A healthy plant's feed varies a little in concentration and temperature. Call submit with the fault, if any."
)
_RESIDUALS = ", and of its balance residuals in standard deviations of a healthy plant"


class ModelDiagnoser:
    def __init__(self, plant: Plant, detector: Detector, setup: Setup) -> None:
        self._plant, self._detector, self._setup, self._responses = plant, detector, setup, Responses(setup)
        self._table, self._runner, self._failures = plant.table, asyncio.Runner(), 0
        labels = tuple(f"{name} {kind}" for name, target in self._table.fault_targets.items() for kind in target.kinds)
        label: Any = Literal[labels]
        self._answer: Any = create_model(
            "Faults",
            __base__=Arguments,
            __doc__="Name what is wrong.",
            evidence=(str, Field(max_length=2000)),
            faults=(list[label], Field(max_length=3, description="Empty if the plant is healthy")),
        )

    def close(self) -> None:
        self._runner.close()

    def tally(self) -> dict[str, float]:
        return self._responses.tally() | {"failures": self._failures}

    def __call__(self, tags: Sequence[str], signals: Array, residuals: Array) -> dict[str, Any]:
        """A row a second. The answer counts only from `latency_s` after the window's end."""
        seconds, with_residuals = np.arange(1.0 - len(signals), 1), self._setup.kind == DIAGNOSER
        data: dict[str, Any] = {"design_point": rounded({tag: self._plant.design[tag] for tag in self._table.movables})}
        for tag, values in zip(tags, signals.T, strict=True):
            declared = self._table.tags[tag]
            data[tag] = {"is": declared.description, "unit": declared.unit} | summarise(seconds, values)
        if with_residuals:
            columns = zip(self._detector.names, self._detector.pca.standardise(residuals).T, strict=True)
            data["residuals"] = {name: summarise(seconds, values.round(1)) for name, values in columns}
        message, before_s = with_data(data, _TASK.format(residuals=_RESIDUALS * with_residuals)), self._latency_s
        cycle = Cycle(
            self._responses, self._setup.system, deadline_s=math.inf, max_turns=self._setup.settings.max_turns
        )
        try:
            answer = self._runner.run(cycle.structured(message, self._answer))
            diagnosis = " + ".join(sorted(set(answer.faults))) or NO_FAULT
        except ModelFailed:
            diagnosis = NO_ANSWER
        latency_s = self._latency_s - before_s
        diagnosis = NO_ANSWER if latency_s > self._setup.settings.deadline_s else diagnosis
        self._failures += diagnosis == NO_ANSWER
        return {"diagnosis": diagnosis, "latency_s": latency_s}

    @property
    def _latency_s(self) -> float:
        return self._responses.latency_s
