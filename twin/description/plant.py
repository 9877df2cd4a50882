"""A plant as the rest of Exotherm knows it: plain data, which can be cached and handed to another process."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

from twin.config.documents import Document, Location
from twin.description.flowsheet import Flowsheet
from twin.description.tasks import Task, Tradeoff
from twin.tags.table import TagTable

# A document of settings, and the place in it under which a plant's parameters stand.
Overrides = tuple[Document, Location]


@dataclass(frozen=True)
class Parameter:
    """`value` and `uncertainty` are in `unit`, the one that the plant file uses."""

    value: float
    unit: str
    description: str = ""
    uncertainty: float = 0.0


@dataclass(frozen=True)
class Source:
    """What a plant is built from: its files, with those that it extends first, and settings over its parameters."""

    name: str
    documents: tuple[Document, ...]
    overrides: tuple[Overrides, ...] = ()


class ParameterGroup:
    """Parameters as attributes, as in `plant.design_point.temperature_k`."""

    def __init__(self, parameters: Mapping[str, Parameter], prefix: str = "") -> None:
        self._parameters, self._prefix = parameters, prefix

    def __getattr__(self, key: str) -> Any:
        if not key.startswith("_"):
            if (name := self._prefix + key) in self._parameters:
                return self._parameters[name].value
            if any(other.startswith(f"{name}.") for other in self._parameters):
                return ParameterGroup(self._parameters, f"{name}.")
        raise AttributeError(f"the plant has no parameter {key!r}")


@dataclass(frozen=True, eq=False, repr=False)
class Plant:
    """Its parameters are also its attributes, in the units of its file.

    `fields` names the places of its state vector, and `starts` has a value for each in every named starting state; the
    first is the design point. `derived` has what the file left out, by key, each as a number and its unit.
    """

    source: Source
    digest: str
    description: str
    notes: str
    parameters: dict[str, Parameter]
    flowsheet: Flowsheet
    table: TagTable
    fields: tuple[str, ...]
    starts: dict[str, tuple[float, ...]]
    starts_steady: bool
    derived: dict[str, tuple[float, str]]
    tasks: dict[str, Task]
    tradeoff: Tradeoff | None

    @property
    def name(self) -> str:
        """A bundled plant's name, or the stem of a user's file."""
        return self.source.name

    @property
    def scan_s(self) -> float:
        return self.flowsheet.scan_s

    @property
    def scans_per_second(self) -> int:
        return round(1 / self.scan_s)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.fields)}

    @cached_property
    def design(self) -> dict[str, float]:
        """Each field, and each tag that has one, at the design point."""
        fields = dict(zip(self.fields, next(iter(self.starts.values())), strict=True))
        return fields | {tag.name: fields[tag.field] for tag in self.table.tags.values() if tag.field}

    def parameter_tree(self) -> dict[str, Any]:
        """The parameters' values, nested as a settings file has them."""
        tree: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            *groups, key = name.split(".")
            reduce(lambda branch, group: branch.setdefault(group, {}), groups, tree)[key] = parameter.value
        return tree

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plant) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Plant({self.name!r}, digest {self.digest})"

    if not TYPE_CHECKING:  # so that a slip in our own code is still a type error

        def __getattr__(self, key):
            return getattr(ParameterGroup(self.__dict__.get("parameters", {})), key)
