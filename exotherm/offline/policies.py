"""Policies by name. Each is imported only when asked for, so that a run with none starts quickly."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from exotherm.campaign.models.variants import PROPOSERS, variant_of
from supervisor.policy import Policy
from twin.description.plant import Plant
from twin.errors import UserError, choose
from twin.simulation.simulation import Simulation

if TYPE_CHECKING:
    from exotherm.campaign.models.responses import Setup
    from supervisor.perception.detector import Detector

BASELINES = ("none", "max-cool", "park", "rule-table")
POLICIES = (*BASELINES, "planner", "oracle")
# It differs from the planner only where the plant differs from its description.
TOLD = "told"


def policy_name(text: str) -> str:
    """The name as it is spelt in results. It raises `UserError` if there is no such policy."""
    if variant := variant_of(text):
        return str(variant)
    if ":" in text:
        users_class(text)
        return text
    try:
        return choose(text.replace("_", "-"), (*POLICIES, TOLD), "policy")
    except UserError as error:
        raise UserError(f"{error} Or a language model, as model-first; or your own, as module:Class.") from None


def make_policy(
    text: str,
    simulation: Simulation,
    detector: "Detector | None" = None,
    model: "Setup | None" = None,
    believed: Plant | None = None,
) -> Policy | None:
    """Only the oracle is given the simulation, and `told` the true description. The others get `believed`, if any.

    With no `detector`, the one fitted to that plant is loaded.
    """
    name, plant = policy_name(text), believed or simulation.plant
    if name == "none":
        return None
    if variant := variant_of(name):
        if model is None or variant.kind not in PROPOSERS:
            raise UserError(f"{variant.kind} cannot be run here. Use `exotherm evaluate --policy {variant.kind}`.")
        from exotherm.campaign.models.proposer import ModelProposer
        from supervisor.perception.detector import Detector as Fitted

        return ModelProposer(plant, detector or Fitted.load(plant), model)
    if ":" in name:
        return users_class(name)(plant)
    if name == "oracle":
        from exotherm.offline.oracle import Oracle

        return Oracle(simulation)

    from supervisor import baselines
    from supervisor.core import Supervisor
    from supervisor.perception.detector import Detector

    if name == TOLD:
        return Supervisor(simulation.truth, None)  # the detector only raises alarms, and no move depends on it
    detector = detector or Detector.load(plant)
    if name == "planner":
        return Supervisor(plant, detector)
    if name == "rule-table":
        return baselines.RuleTable(plant, detector)
    playbook = baselines.Playbook(plant)
    return baselines.AtFirstAlarm(plant, detector, playbook.park if name == "park" else playbook.max_cool)


def users_class(name: str) -> Callable[[Plant], Policy]:
    """`module:Class`, where the module is installed or lies in the working folder."""
    module_name, _, class_name = name.rpartition(":")
    module_name = module_name.removesuffix(".py").replace("\\", "/").removeprefix("./").replace("/", ".")
    if not all(part.isidentifier() for part in (*module_name.split("."), class_name)):
        raise UserError(f"policy {name[:100]!r}: write module:Class, as in my_policy:MyPolicy.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(f"policy {name}: there is no module {error.name!r}, installed or in this folder.") from None
    classes = [key for key, value in vars(module).items() if isinstance(value, type) and hasattr(value, "decide")]
    if not classes:
        raise UserError(f"policy {name}: {module_name} has no class with a method decide(self, measurements).")
    found: Callable[[Plant], Policy] = getattr(module, choose(class_name, classes, f"policy class in {module_name}"))
    return found
