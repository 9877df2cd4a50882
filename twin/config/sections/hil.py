"""Settings of hardware-in-the-loop tests."""

from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Literal

from pydantic import Field

from twin.config.documents import Section

WordOrder = Literal["high_first", "low_first"]
SafetySystem = Literal["built_in", "outside"]
NO_SAFETY_OUTPUTS = (
    "this plant's trips read true values and share one latch, so no outside PLC can take their place. "
    "Give it `transmitters`, as the plant semi-batch has."
)


class ControllerSettings(Section):
    watchdog_s: float = Field(1.0, ge=0.2, le=60, description="In real time, how long a frame may go unanswered")
    lockstep_timeout_s: float = Field(5.0, ge=0.2, le=86_400, description="In lockstep, how long a scan waits for it")
    balance_s: float = Field(2.0, ge=0, le=600, description="Plant time over which a step at take-over is ramped out")
    safety_system: SafetySystem = Field(
        "built_in", description="With `outside`, your PLC trips the plant, in each run whose scenario does not say"
    )
    on_lost: Literal["hand_over", "hold", "fail"] | None = Field(
        None, description="`hand_over`, `hold` or `fail`; by default `fail` for a safety PLC, and else `hand_over`"
    )


class ModbusSettings(Section):
    port: int | None = Field(None, ge=0, le=65535, description="Switches Modbus TCP on; 0 takes a free port")
    io_list: Path | None = Field(
        None, description="Your I/O list, as CSV or a workbook, in place of the plant's own map"
    )
    word_order: WordOrder = Field("high_first", description="Which half of a 32-bit value is in the lower register")
    peers: tuple[IPv4Network | IPv6Network, ...] = Field((), description="Who may connect from beyond loopback")
