"""The implementation of the catalogue's tools, for one supervisor and one caller."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from supervisor.assistant import catalogue
from supervisor.assistant.briefing import caveat, in_words, main_tags
from supervisor.assistant.catalogue import ACTING, CATALOGUE, spec_for
from supervisor.assistant.constraints import check, checks
from supervisor.assistant.host import Fate, Proposal, ToolHost, Veto, is_unaided
from supervisor.assistant.trends import rounded
from supervisor.llm.tools import Tool, Toolbox, plain
from supervisor.planning.gate import UNATTENDED, Outcome, Setpoints
from supervisor.plausible import Plausible
from twin.errors import UserError, choose
from twin.tags.history import SAMPLED

_MOST_DECISIONS = 20


@dataclass
class PlantTools:
    """`panel` hears the proposals that ask for it, or all with `panel_always`. Without `hints`, a refusal gives only
    its reason. `proposals` collects what became of each. With `only_answers`, the tools that act refuse."""

    host: ToolHost
    source: str
    cycle: str = ""
    most_proposals: float = math.inf
    hints: bool = True
    panel: Veto | None = None
    panel_always: bool = False
    only_answers: bool = False
    proposals: list[tuple[Proposal, Fate]] = field(default_factory=list)
    shutdown_advised: bool = False

    def __post_init__(self) -> None:
        self._planner = self.host.supervisor.planner
        self._gate = self._planner.gate
        self._overrides = self.host.overrides

    def toolbox(self, names: Iterable[str] = CATALOGUE) -> Toolbox:
        return Toolbox(
            Tool(name, CATALOGUE[name], getattr(self, name), name in ACTING, spec_for(name, self._gate.table))
            for name in names
        )

    async def read_tags(self, given: catalogue.ReadTags) -> dict[str, Any]:
        table, names = self._gate.table, []
        for name in given.tags:
            of_module = [tag.name for tag in table.tags.values() if tag.module.lower() == name.strip().lower()]
            names += [tag for tag in of_module if tag not in SAMPLED] or [table.find(name).name]
        values = await self.host.read(names or [tag.name for tag in main_tags(table)])
        tags = ((table.tags[name], value) for name, value in values.items())
        read = {tag.name: {"value": in_words(tag, v), "unit": tag.unit, "is": tag.description} for tag, v in tags}
        return read | caveat(self.host)

    async def summarise_trend(self, given: catalogue.SummariseTrend) -> dict[str, Any]:
        tag = self._gate.table.find(given.tag)
        return {"tag": tag.name, "unit": tag.unit} | self.host.trends.summary(tag.name, given.minutes)

    async def list_alarms(self, given: catalogue.ListAlarms) -> dict[str, Any]:
        return {"alarms": await self.host.alarms()}

    async def diagnose(self, given: catalogue.Diagnose) -> Any:
        perception = self.host.supervisor.perception
        assert perception is not None
        diagnosis, estimator = perception.diagnosis, perception.estimator
        return rounded(
            {
                "likeliest": diagnosis.headline,
                "fault_probability": diagnosis.fault_probability,
                "findings": [*map(asdict, diagnosis.findings)],
                "estimated_true_temperature_k": estimator["temperature"],
                "estimated_state": {f"{name}, {unit}": x for name, (x, unit) in perception.estimates().items()},
            }
            | residuals(self.host)
        )

    async def recent_decisions(self, given: catalogue.RecentDecisions) -> dict[str, Any]:
        recent = list(self.host.decisions)[-_MOST_DECISIONS:]
        return {"oldest_first": [{"plant_time_s": time_s, "text": text} for time_s, text in recent]}

    async def check_constraints(self, given: catalogue.CheckConstraints) -> Any:
        holding = await self.host.simulate(self._holding)
        risk = holding and holding.trip_risk
        rows = [*checks(self.host), check("trip risk if nobody acts", risk, "0", holding and not risk)]
        return rounded({"all_met": all(row["met"] for row in rows), "constraints": rows, "holding": _shown(holding)})

    async def what_if(self, given: catalogue.WhatIf) -> Any:
        setpoints = self._by_proper_names(given.setpoints)
        verdict, holding = await self.host.simulate(
            lambda plants: (self._gate.judge(plants, setpoints, plants.time_s if plants else 0), self._holding(plants))
        )
        if verdict.passed and is_unaided(self.host.mode, self.source):
            reversal = self.host.supervisor.reversal(setpoints)
            verdict = replace(verdict, passed=False, reason=reversal) if reversal else verdict
        outcomes = {"outcome": _shown(verdict.outcome), "holding": _shown(holding)}
        return {"would_pass_the_gate": verdict.passed, "reason": verdict.reason} | outcomes

    async def propose_setpoints(self, given: catalogue.ProposeSetpoints) -> dict[str, Any]:
        self._check_may_act()
        setpoints, reason = self._by_proper_names(given.setpoints), " ".join(plain(given.reason).split())
        for last, fate in self.proposals[-1:]:
            if (last.setpoints, last.goal_s) == (setpoints, given.minutes * 60) and fate != Fate.REFUSED:
                return {"result": fate, "reason": "You have proposed this already. Tell the user the result."}
        if len(self.proposals) >= self.most_proposals:
            raise UserError("No more proposals are taken this time. Say what could not be had.")
        if (heard := given.panel or self.panel_always) and self.panel is None:
            raise UserError("The review panel needs a language model, and the supervisor has none.")
        proposal = Proposal(setpoints, reason, self.source, given.minutes * 60, False, self._overrides, self.cycle)
        fate, verdict = await self.host.propose(proposal, self.panel if heard else None)
        self.proposals.append((proposal, fate))
        result: dict[str, Any] = {"result": fate, "reason": verdict.reason, "outcome": _shown(verdict.outcome)}
        if fate == Fate.PENDING:
            result["id"] = proposal.id
        if fate == Fate.REFUSED and self.hints and self.host.overrides == self._overrides:
            result["nearest_safe"] = await self._nearest_safe(setpoints)
        if fate in (Fate.REFUSED, Fate.VETOED) and self.most_proposals < math.inf:
            result["proposals_left"] = self.most_proposals - len(self.proposals)
        return result

    async def recommend_shutdown(self, given: catalogue.RecommendShutdown) -> dict[str, Any]:
        self._check_may_act()
        if self.host.measurements["SIS.Tripped"]:
            raise UserError("The plant is already tripped.")
        if not self.shutdown_advised:
            self.host.recommend_shutdown(self.source, " ".join(plain(given.reason).split()))
        self.shutdown_advised = True
        return {"result": "An alarm asks the operator to decide. The plant runs on until a person trips it."}

    def _check_may_act(self) -> None:
        if self.only_answers:
            raise UserError("Not done: the user has only asked a question. Answer it, and give any advice in words.")

    def _by_proper_names(self, setpoints: Setpoints) -> dict[str, float]:
        movables = self._gate.table.movables
        try:
            named = {choose(tag, movables, "setpoint"): value for tag, value in setpoints.items()}
        except UserError:
            return {plain(tag): value for tag, value in setpoints.items()}  # the gate refuses it, on the record
        if len(named) < len(setpoints):
            raise UserError("A setpoint is given twice.")
        return named

    def _holding(self, plants: Plausible | None) -> Outcome | None:
        return self._gate.trial(plants, UNATTENDED).outcome({}) if plants else None

    async def _nearest_safe(self, refused: Setpoints) -> Setpoints | None:
        now, limits = self.host.measurements, self._gate.table.movables
        if now["SIS.Tripped"] or not refused.keys() <= limits.keys():
            return None
        wanted = {tag: min(max(refused.get(tag, now[tag]), each.low), each.high) for tag, each in limits.items()}
        ceilings = self.host.supervisor.ceilings_for_others()

        def search(plants: Plausible | None) -> Setpoints | None:
            if plants is None:
                return None
            return self._planner.search(plants, wanted, ceilings).nearest_safe(self._gate.trial(plants, UNATTENDED))

        return await self.host.simulate(search) or None


def residuals(host: ToolHost) -> dict[str, Any]:
    assert host.supervisor.perception is not None
    if (detection := host.supervisor.perception.detection) is None:
        return {"residuals_sigma": None}
    return {
        "residuals_sigma": {name: round(value, 1) for name, value in detection.residuals.items()},
        "residuals_beyond_limit": detection.beyond_limit,
        "t2_over_limit": round(detection.t2, 2),
        "spe_over_limit": round(detection.spe, 2),
    }


def _shown(outcome: Outcome | None) -> Any:
    return outcome and rounded(asdict(outcome))
