"""The outputs of the user's PLC, in a run in which it is the safety system."""

from twin.config.sections.hil import NO_SAFETY_OUTPUTS, ControllerSettings
from twin.errors import UserError
from twin.plc import safety
from twin.simulation.simulation import Simulation


class SafetyOutputs:
    """`written` has the outputs by tag. They outlast a run, since a PLC may write one only when it changes."""

    def __init__(self, settings: ControllerSettings, simulation: Simulation) -> None:
        self._settings, self._simulation = settings, simulation
        self.elements = {tag: element for element, tag in simulation.table.safety_outputs.items()}
        self.written: dict[str, bool] = {}
        self.wanted = False
        if settings.safety_system == "outside" and not self.elements:
            raise UserError(f"controller.safety_system: {NO_SAFETY_OUTPUTS}")

    @property
    def is_in_use(self) -> bool:
        return self.wanted or bool(self.written)

    @property
    def on_lost(self) -> str:
        return self._settings.on_lost or ("fail" if self.wanted else "hand_over")

    def restart(self, simulation: Simulation, present: bool) -> None:
        self._simulation = simulation
        self.wanted = (simulation.scenario.safety_system or self._settings.safety_system) == "outside"
        if not self.wanted:
            safety.set_outside(simulation.values, simulation.truth, False)
        self.apply(present)

    def apply(self, present: bool) -> None:
        """An output that the PLC has never written is de-energised, like one whose wire is missing."""
        if self.wanted:
            simulation = self._simulation
            safety.set_outside(simulation.values, simulation.truth, present or self.on_lost != "hand_over")
            if present or self.on_lost == "fail":
                simulation.drive(
                    {name: present and self.written.get(tag, False) for tag, name in self.elements.items()}
                )
