"""The tags and fault targets that every instrument and every PID loop has, whichever unit it is in."""

from collections.abc import Mapping
from dataclasses import dataclass

from twin.config.plant import LoopSettings
from twin.tags.declarations import OPERATORS, SENSOR_FAULTS, TRUTH_READERS, FaultTarget, Kind, Mode, Tag, User


@dataclass(frozen=True)
class Instrumentation:
    """Declares for the unit whose state lies under `field`, with its sensors in `sensors` and its loops beside them."""

    field: str
    modules: Mapping[str, str]

    def instrument(self, name: str, unit: str, low: float, high: float) -> Tag:
        sensor = f"{self.field}.sensors.{name.lower()}"
        reading, failed = f"{sensor}.reading", f"{sensor}.failed"
        return Tag(f"{name}.PV", self.modules[name], reading, unit=unit, low=low, high=high, bad_field=failed)

    def sensor_faults(self, tag: Tag) -> FaultTarget:
        span, sensor = tag.high - tag.low, f"{self.field}.sensors.{tag.module.lower()}"
        return FaultTarget(tag.module, SENSOR_FAULTS, sensor, tag.unit, (-span, span))

    def truth(self, name: str, text: str, field: str, unit: str, low: float, high: float) -> Tag:
        return Tag(f"Truth.{name}", text, f"{self.field}.{field}", unit=unit, low=low, high=high, readers=TRUTH_READERS)

    def loop(
        self,
        name: str,
        loop: LoopSettings,
        unit: str,
        output: str,
        op_unit: str,
        slave: bool = False,
        movable: bool = False,
    ) -> list[Tag]:
        def tag(item: str, text: str, unit: str, low: float, high: float, writers: frozenset[User] = OPERATORS) -> Tag:
            field, description = f"{self.field}.{name.lower()}.{item.lower()}", f"{self.modules[name]}: {text}"
            return Tag(f"{name}.{item}", description, field, unit=unit, low=low, high=high, writers=writers)

        modes = tuple(mode.name for mode in Mode if slave or mode != Mode.CAS)
        setpoint = (unit, loop.sp_low, loop.sp_high)
        return [
            tag("SP", "setpoint", *setpoint, OPERATORS | {User.SUPERVISOR} if movable else OPERATORS),
            tag("TARGET", "the operator's last setpoint", *setpoint, frozenset()),
            tag("WSP", "working setpoint, after the ramp", *setpoint, frozenset()),
            tag("OP", output, op_unit, loop.op_low, loop.op_high),
            Tag(
                f"{name}.MODE",
                f"{self.modules[name]}: mode",
                f"{self.field}.{name.lower()}.mode",
                Kind.STATE,
                high=len(modes) - 1,
                states=modes,
                writers=OPERATORS,
            ),
            tag("KC", "proportional gain", f"{op_unit}/({unit})" if "/" in unit else f"{op_unit}/{unit}", 0.001, 1000),
            tag("TI", "reset time", "min", 0.01, 1000),
            tag("TD", "derivative time", "min", 0, 10),
            tag("TF", "PV filter time", "s", 0, 60),
        ]
