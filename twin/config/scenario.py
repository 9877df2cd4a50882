"""Scenarios: how long a run lasts, what fails when, and what the operator does."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from twin.config import documents
from twin.config.documents import BUNDLED, Document, Location, Section, invalid
from twin.config.plants import bundled_plants
from twin.config.sections.hil import NO_SAFETY_OUTPUTS, SafetySystem
from twin.config.settings import MAX_SEED
from twin.description.plant import Overrides
from twin.errors import UserError, choose, suggest
from twin.tags.declarations import SIZED_FAULTS, FaultTarget, Kind, Tag, User
from twin.tags.hil import can_be_forced
from twin.tags.logic import STARTUP
from twin.tags.methods import SCRIPTED
from twin.tags.table import TagTable, number_for

MAX_MINUTES = 7 * 24 * 60
MAX_ENTRIES = 1000
BUNDLED_SCENARIOS = BUNDLED / "scenarios"

Minutes = Annotated[float, Field(ge=0, le=1e7)]


def draw(seed: int, purpose: str, low: float, high: float) -> float:
    """A uniform draw that depends on nothing else, so adding a fault leaves every other draw as it was."""
    return low + (high - low) * random.Random(f"{seed}:{purpose}").random()


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise invalid(key, str(error)) from None


def find_target(word: str, table: TagTable) -> FaultTarget:
    name = re.sub(r"[-. ]", "_", word.strip().lower().removesuffix(".pv"))
    spelt = {known.lower().replace("-", "_"): known for known in table.fault_targets}
    return table.fault_targets[spelt.get(name) or choose(name, table.fault_targets, "target")]


def find_kind(word: str, target: FaultTarget) -> str:
    return choose(re.sub(r"[- ]", "_", word.strip()), target.kinds, f"{target.name} fault")


class Fault(Section):
    """Times are plant minutes. With `latest_min`, the seed draws the onset between `at_min` and it."""

    kind: str
    target: str
    size: float | None = None
    at_min: Minutes = 0.0
    latest_min: Minutes | None = None
    over_min: Minutes = 0.0
    until_min: Minutes | None = None
    for_min: Minutes | None = None

    @model_validator(mode="before")
    @classmethod
    def _spell_names(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context is None or not isinstance(given, dict) or not isinstance(given.get("target"), str):
            return given
        with _blaming("target"):
            target = find_target(given["target"], info.context)
        if not isinstance(given.get("kind"), str):
            return given
        with _blaming("kind"):
            return given | {"target": target.name, "kind": find_kind(given["kind"], target)}

    @model_validator(mode="after")
    def _makes_sense(self, info: ValidationInfo) -> Self:
        if info.context is not None:
            self._check_size(info.context.fault_targets[self.target])
        if self.over_min and self.kind != "change":
            raise invalid("over_min", f"only a 'change' can be ramped, not a '{self.kind}'.")
        if self.latest_min is not None and self.latest_min < self.at_min:
            raise invalid("latest_min", f"must not be before at_min, which is {self.at_min:g}.")
        if self.until_min is not None and self.for_min is not None:
            raise invalid("for_min", "give either this or until_min.")
        if self.until_min is not None and self.until_min <= (onset := self.latest_min or self.at_min):
            raise invalid("until_min", f"must be after the fault begins, at minute {onset:g}.")
        if self.for_min == 0:
            raise invalid("for_min", "must be above 0.")
        return self

    def _check_size(self, target: FaultTarget) -> None:
        if self.kind not in SIZED_FAULTS:
            if self.size is not None:
                raise invalid("size", f"a '{self.kind}' takes no size.")
            return
        low, high, unit = {
            "drift": (*target.size_range, f"{target.unit} per min"),
            "noise": (0, target.size_range[1], target.unit),
            "stiction": (0, 100, "% of travel"),
            "capacity": (0, 1, "(the fraction still delivered)"),
            "leak": (0, 100, "% of its full flow"),
            "slow_stroke": (1, 1000, "times its stroke time"),
        }.get(self.kind, (*target.size_range, target.unit))
        if self.size is None or not low <= self.size <= high:
            problem = "is missing" if self.size is None else f"cannot be {self.size:g}"
            raise invalid(
                "size", f"{problem} for a '{self.kind}' of {self.target}. Allowed: {low:g} to {high:g} {unit}."
            )

    def not_before(self, now_min: float) -> "Fault":
        """An onset that has passed becomes now, so that a drift or a ramp starts from nothing."""
        if self.until_min is not None and self.until_min <= now_min:
            raise UserError(f"until_min has passed: the plant is at minute {now_min:.1f}. for_min gives a duration.")
        latest = None if self.latest_min is None else max(self.latest_min, now_min)
        return self.model_copy(update={"at_min": max(self.at_min, now_min), "latest_min": latest})

    def timed(self, seed: int, position: int) -> "Fault":
        """This fault with its onset drawn and its end as a time."""
        onset = (
            self.at_min if self.latest_min is None else draw(seed, f"onset {position}", self.at_min, self.latest_min)
        )
        end = self.until_min if self.for_min is None else onset + self.for_min
        return self.model_copy(update={"at_min": onset, "latest_min": None, "until_min": end, "for_min": None})

    def __str__(self) -> str:
        size = "" if self.size is None else f" {self.size:g}"
        return f"{self.target} {self.kind}{size}" + (f" over {self.over_min:g} min" if self.over_min else "")


class Action(Section):
    """An operator's write of a `value`, or the `call` of a method with its `arguments`."""

    at_min: Minutes = 0.0
    write: str | None = None
    value: float | None = None
    call: str | None = None
    arguments: tuple[str | float, ...] = Field((), max_length=10)

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.write is None) == (self.call is None):
            raise invalid("write", "an action has either `write` and `value`, or `call` and its `arguments`.")
        if (self.write is None) != (self.value is None):
            raise invalid("value", "is missing." if self.write else "goes with `write`. A call has `arguments`.")
        if self.write and self.arguments:
            raise invalid("arguments", "go with `call`. A write has a `value`.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _check_call(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context is None or not isinstance(given, dict) or not isinstance(given.get("call"), str):
            return given
        with _blaming("call"):
            name = choose(given["call"].removesuffix("()"), SCRIPTED, "method that a scenario can call:")
        listed = given.get("arguments") or []
        with _blaming("arguments"):
            arguments = _arguments(name, list(listed) if isinstance(listed, list | tuple) else [listed], info.context)
        return given | {"call": name, "arguments": arguments}

    @model_validator(mode="before")
    @classmethod
    def _check_against_table(cls, given: Any, info: ValidationInfo) -> Any:
        if info.context is None or not isinstance(given, dict) or not isinstance(given.get("write"), str):
            return given
        table: TagTable = info.context
        with _blaming("write"):
            writable = [
                tag.name
                for tag in table.tags.values()
                if User.OPERATOR in tag.writers and tag.field and tag.kind != Kind.TEXT
            ]
            tag = table.tags[choose(given["write"], writable, "writable tag")]
        if "value" not in given:
            return given
        with _blaming("value"):
            value = table.check_write(tag, number_for(tag, str(given["value"])), User.OPERATOR)
        return given | {"write": tag.name, "value": value}


def _arguments(method: str, given: list[Any], table: TagTable) -> list[str | float]:
    """Names are checked now, so that a typo is not found an hour into the run."""
    wanted, logic = table.methods[method].inputs, table.own.logic
    given += [""] * (method == "Sim.ClearFault" and len(given) == 1)
    if len(given) != len(wanted) or not all(isinstance(word, str | int | float) for word in given):
        raise UserError(f"{method} takes {', '.join(each.name for each in wanted) or 'none'}.")
    words: list[Any] = [str(word) for word in given]
    if method.startswith("Sequence."):
        words[0] = choose(words[0], dict.fromkeys([STARTUP, *(row.name for row in logic.sequences)]), "sequence")
    elif method == "SIS.Bypass":
        words[1] = number_for(Tag("Its minutes", ""), words[1])
        words[0] = logic.bypassed(*words).name
    elif method == "Sim.ClearFault":
        target = find_target(words[0], table)
        words = [target.name, words[1] and find_kind(words[1], target)]
    elif wanted:
        words[0] = choose(words[0], [name for name, tag in table.tags.items() if can_be_forced(tag)], "point")
        words[1:] = [number_for(table.tags[words[0]], word) for word in words[1:]]
    return words


class LateEntry(NamedTuple):
    """A fault or an action that a run would end without."""

    location: Location
    problem: str


class LinkSettings(Section):
    """How the supervisor's data reaches it: sampled, late, and only when it has changed by a share of its range."""

    period_s: float = Field(0.0, ge=0, le=3600)
    delay_s: float = Field(0.0, ge=0, le=600)
    deadband_percent: float = Field(0.0, ge=0, le=50)


class Scenario(Section):
    """`truth` overrides parameters for the true plant alone. `start` names one of the plant's starting states."""

    description: str = Field("", max_length=500)
    duration_min: float = Field(40.0, gt=0, le=MAX_MINUTES)
    seed: int = Field(0, ge=0, le=MAX_SEED)
    noise: bool = True
    variation: bool = False
    faults: tuple[Fault, ...] = Field((), max_length=MAX_ENTRIES)
    actions: tuple[Action, ...] = Field((), max_length=MAX_ENTRIES)
    start: str | None = None
    truth: dict[str, Any] | None = None
    link: LinkSettings | None = None
    bypass_trips: bool = False
    proof_test: bool = False
    safety_system: SafetySystem | None = None
    _document: Document | None = PrivateAttr(None)

    @field_validator("start")
    @classmethod
    def _is_a_start(cls, name: str | None, info: ValidationInfo) -> str | None:
        try:
            return choose(name, info.context.own.starts, "starting state") if name and info.context else name
        except UserError as error:
            raise ValueError(str(error)) from None

    @field_validator("safety_system")
    @classmethod
    def _can_be_outside(cls, system: SafetySystem | None, info: ValidationInfo) -> SafetySystem | None:
        if system == "outside" and info.context and not info.context.safety_outputs:
            raise ValueError(NO_SAFETY_OUTPUTS)
        return system

    @property
    def truth_overrides(self) -> Overrides:
        """With the file and lines that they came from, where those are known."""
        known = self._document
        return Document(known.source if known else "scenario", {"truth": self.truth}, known.lines if known else {}), (
            "truth",
        )

    @property
    def seconds(self) -> int:
        """The length of an offline run."""
        return max(round(self.duration_min * 60), 1)

    def late_entries(self, end_s: float) -> list[LateEntry]:
        """Those timed at or after `end_s`. A drawn onset counts if some seed could put it there."""

        def problem(what: str, minute: float, verb: str) -> str:
            return f"{what} {verb} at minute {minute:g}, but the run ends at minute {end_s / 60:g}."

        late = []
        for position, fault in enumerate(self.faults):
            if round(fault.at_min * 60, 6) >= end_s:
                text = problem(f"the fault '{fault}'", fault.at_min, "begins")
                late.append(LateEntry(("faults", position, "at_min"), text))
            elif fault.latest_min and round(fault.latest_min * 60, 6) > end_s:
                text = problem(f"the fault '{fault}'", fault.latest_min, "may begin")
                late.append(LateEntry(("faults", position, "latest_min"), text))
        for position, action in enumerate(self.actions):
            if round(action.at_min * 60, 6) >= end_s:
                what = f"the write to {action.write}" if action.write else f"the call of {action.call}"
                text = problem(what, action.at_min, "comes")
                late.append(LateEntry(("actions", position, "at_min"), text))
        return late

    def with_seed(self, seed: int | None) -> "Scenario":
        return self if seed is None else self.model_copy(update={"seed": seed})


def bundled_scenarios(kind: str = "reactor") -> dict[str, Path]:
    """Those for any plant that has their targets, then those of this bundled plant alone."""
    folders = [BUNDLED_SCENARIOS, *(folder for folder in BUNDLED_SCENARIOS.iterdir() if folder.name == kind)]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def usable_scenarios(table: TagTable) -> dict[str, Scenario]:
    """The bundled scenarios whose faults and actions this plant has."""
    usable = {}
    for name, path in bundled_scenarios(table.kind).items():
        with suppress(UserError):
            usable[name] = _scenario(documents.read(path), table)
    return usable


def scenario_title(scenario: Scenario, table: TagTable) -> str:
    """Its description, after its name if it is a bundled one. A plant is sent a scenario's text, and not its name."""
    if not scenario.description:
        return "" if scenario.with_seed(0).model_dump() == Scenario().model_dump() else "One with no description"
    for name, path in bundled_scenarios(table.kind).items():
        if scenario.description[:30] in documents.read_text(path):
            with suppress(UserError):
                if load_scenario(str(path), table).with_seed(scenario.seed).model_dump() == scenario.model_dump():
                    return f"{name}: {scenario.description}"
    return scenario.description


def scenario_path(name_or_file: str, kind: str = "reactor") -> Path:
    """A user's file, or else the bundled scenario of that name. A copy of a bundled plant can use that plant's."""
    bundled = bundled_scenarios(kind)
    with suppress(OSError, RuntimeError):  # a name too long for a file, or an unknown user's ~
        if (path := Path(name_or_file).expanduser()).is_file():
            return path
    known = {path.stem: path for path in sorted(BUNDLED_SCENARIOS.glob("*/*.yaml"))} | bundled
    if name_or_file.lower() in known:
        path = known[name_or_file.lower()]
        if path not in bundled.values() and kind in bundled_plants():
            raise UserError(f"{name_or_file} is a scenario of another plant. It needs --plant {path.parent.name}.")
        return path
    raise UserError(
        f"no scenario file or bundled scenario named {name_or_file[:200]!r}. {suggest(name_or_file, bundled)}"
    )


def load_scenario(name_or_file: str, table: TagTable) -> Scenario:
    return _loaded(name_or_file, table)[1]


def load_offline_scenario(name_or_file: str, table: TagTable) -> Scenario:
    """An offline run ends at `duration_min`, unlike a live plant, so everything must be timed before then."""
    document, scenario = _loaded(name_or_file, table)
    if scenario.safety_system == "outside":
        where = document.where(("safety_system",))
        raise UserError(f"{where}: no PLC can reach an offline run. Use `exotherm up`, or leave this out.")
    if late := scenario.late_entries(scenario.seconds):
        lines = [f"{document.where(entry.location)}: {entry.problem}" for entry in late[:10]]
        raise UserError("\n".join([*lines, "Times are in minutes. Give an earlier time, or raise duration_min."]))
    return scenario


def parse_scenario(text: str, table: TagTable, source: str = "scenario") -> Scenario:
    return _scenario(documents.parse(text, source), table)


def _loaded(name_or_file: str, table: TagTable) -> tuple[Document, Scenario]:
    path = scenario_path(name_or_file, table.kind)
    document = documents.read(path)
    try:
        return document, _scenario(document, table)
    except UserError as error:
        if not path.is_relative_to(BUNDLED_SCENARIOS):
            raise
        raise UserError(
            f"the bundled scenario {path.stem} does not fit this plant, so copy it and change what differs. "
            f"These do fit: {', '.join(usable_scenarios(table))}.\n{error}"
        ) from None


def _scenario(document: Document, table: TagTable) -> Scenario:
    if not document.lines:
        raise UserError(f"{document.source} is empty. Allowed keys: {', '.join(Scenario.model_fields)}.")
    scenario = documents.validate(Scenario, [document], table)
    scenario._document = document if scenario.truth else None
    return scenario


def parse_fault(text: str, table: TagTable, now_min: float) -> Fault:
    """One fault, as in a scenario file, with or without its dash. It starts now unless it names a time."""
    document = documents.parse(re.sub(r"^(\s*)-(?=\s)", r"\1 ", text), "fault")
    return documents.validate(Fault, [Document("fault", {"at_min": now_min}), document], table)
