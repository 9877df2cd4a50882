"""What `up` prints: a line for each event and, on a terminal, a live status panel."""

import logging
import queue
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from twin.tags.declarations import Mode, SupervisorMode
from twin.tags.overview import digits, loops, measured_counterpart
from twin.tags.table import TagTable

PLAIN_STATUS_EVERY_S = 10.0

_SYSTEM_TAGS = (
    *("SIS.Tripped", "SIS.FirstOut", "Truth.Faults", "Sim.Time", "Sim.Speed"),
    *("Supervisor.Mode", "Supervisor.Status", "Supervisor.Proposal", "Supervisor.Attached", "Shadow.Status"),
)
_MOST_LOOPS = 10
_OWN_TIME = re.compile(r"At (\d+) s: (.*)", re.DOTALL)
_MOST_WAITING_LINES = 10_000
# Comments and a model's words reach this terminal, and must not steer it.
_CONTROLS = {code: " " for code in (*range(32), *range(127, 160)) if code != ord("\n")}


class View:
    """Printing has a thread of its own: a frozen terminal or an unread pipe must never hold up the plant."""

    def __init__(self, console: Console, table: TagTable) -> None:
        self._table, self._loops = table, loops(table)[:_MOST_LOOPS]
        self._production = measured_counterpart(table, "Production") or table.tags.get("Truth.Production")
        self._margin = measured_counterpart(table, "Margin") or table.tags.get("Truth.Margin")
        self.tags = (
            *(f"{loop}.{item}" for loop in self._loops for item in ("PV", "SP", "OP", "MODE")),
            *(tag.name for tag in (self._production, self._margin) if tag),
            *(name for name in _SYSTEM_TAGS if name in table.tags),
        )
        self.alarms: frozenset[str] = frozenset()
        self._console, self._live = console, console.is_terminal and not console.is_dumb_terminal
        self._lines: queue.SimpleQueue[tuple[Text, Text] | None] = queue.SimpleQueue()
        self._values: dict[str, Any] = {}
        self._absence, self._next_status = "Waiting for the processes to attach.", 0.0

    @contextmanager
    def showing(self) -> Iterator[None]:
        printer = threading.Thread(target=self._print, daemon=True)
        printer.start()
        try:
            yield
        finally:
            self._lines.put(None)
            printer.join(2)

    def announce(self, line: str, style: str = "") -> None:
        self._lines.put((Text(), Text(line, style)))

    def say(self, source: str, text: str, level: int = logging.INFO, time_s: float | None = None) -> None:
        if self._lines.qsize() < _MOST_WAITING_LINES:
            style = "bold red" if level >= logging.ERROR else "yellow" if level >= logging.WARNING else ""
            if timed := _OWN_TIME.fullmatch(text):
                time_s, text = float(timed[1]), timed[2]
            time_s = self._values.get("Sim.Time") if time_s is None else time_s
            clock = "" if time_s is None else _clock(time_s)
            self._lines.put((Text(f"{clock:>8}  {source:11}", "dim"), Text(text.translate(_CONTROLS), style)))

    def update(self, values: dict[str, Any]) -> None:
        before, self._values = self._values, values
        if (values.get("Truth.Faults") or "") != (before.get("Truth.Faults") or ""):
            self.say("fault", values["Truth.Faults"] or "None is active any more.", logging.WARNING)
        if not self._live and time.monotonic() >= self._next_status and values["Sim.Time"] != before.get("Sim.Time"):
            self._next_status = time.monotonic() + PLAIN_STATUS_EVERY_S
            self.say("status", self._status_line(values))

    def lose_plant(self) -> None:
        self._values, self._absence = {}, "No connection to the twin."
        self.alarms = frozenset()

    def _print(self) -> None:
        panel = Live(console=self._console, get_renderable=self._panel, transient=True, refresh_per_second=2)
        with panel if self._live else nullcontext():
            while line := self._lines.get():
                with suppress(OSError):
                    self._print_line(*line)

    def _print_line(self, prefix: Text, text: Text) -> None:
        if not self._live:
            print(prefix.plain + text.plain, file=self._console.file, flush=True)
        elif not prefix:
            self._console.print(text, soft_wrap=True)
        else:
            row = Table.grid()
            row.add_column(min_width=len(prefix), no_wrap=True)
            row.add_column(overflow="fold")
            row.add_row(prefix, text)
            self._console.print(row)

    def _panel(self) -> RenderableType:
        values = self._values
        if not values:
            return Panel(Text(self._absence), border_style="dim", expand=False)
        rows = Table(box=None, pad_edge=False, header_style="dim")
        for heading in ("", "PV", "SP", "", "OP", "Mode"):
            rows.add_column(heading, justify="right" if heading in ("PV", "SP", "OP") else "left")
        for loop in self._loops:
            pv, sp, op = (self._number(values, f"{loop}.{item}") for item in ("PV", "SP", "OP"))
            measured, output = (self._table.tags[f"{loop}.{item}"] for item in ("PV", "OP"))
            cells = (f"{loop} {measured.description[:30]}", pv, sp, measured.unit, f"{op:>6} {output.unit}")
            mode = "BAD" if values[f"{loop}.MODE"] is None else Mode(values[f"{loop}.MODE"]).name
            rows.add_row(*(Text(cell.translate(_CONTROLS)) for cell in cells), mode)
        notes = Table.grid(padding=(0, 2))
        notes.add_column(style="dim", min_width=10)
        for label, text, style in self._notes(values):
            notes.add_row(label, Text(text.translate(_CONTROLS), style))
        tripped, speed = values["SIS.Tripped"], values["Sim.Speed"]
        title = f"{_clock(values['Sim.Time'])}  {f'{speed:g}x' if speed else 'paused'}  {_state(values)}"
        return Panel(
            Group(rows, Text(), notes),
            title=Text(title, "bold red" if tripped else "bold not dim"),
            title_align="left",
            subtitle="Ctrl-C stops",
            subtitle_align="right",
            border_style="red" if tripped else "dim",
            width=min(self._console.width, 100),
        )

    def _notes(self, values: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
        margin = f", {self._amount(values, self._margin.name)} below the trip temperature" if self._margin else ""
        if "Shadow.Status" in values:
            yield "Shadow", values["Shadow.Status"][:400], "bold"
        if self._production:
            yield "Production", self._amount(values, self._production.name) + margin, ""
        if values.get("Truth.Faults"):
            yield "Faults", values["Truth.Faults"][:200], "yellow"
        if self.alarms:
            yield "Alarms", ", ".join(sorted(self.alarms)), "yellow"
        mode = SupervisorMode(values["Supervisor.Mode"])
        if values["Supervisor.Attached"]:
            yield "Supervisor", (values["Supervisor.Status"] or "")[:400], ""
        else:
            yield "Supervisor", "not attached", "dim"
        if values["SIS.Tripped"] and "Shadow.Status" not in values:
            yield "Next", "exotherm reset, then exotherm start-up", "bold"
        elif values["Supervisor.Proposal"] and mode == SupervisorMode.SUPERVISED:
            yield "Next", "exotherm approve, or exotherm reject", "bold"

    def _status_line(self, values: dict[str, Any]) -> str:
        """The loops that the supervisor moves, or else the first ones."""
        moved = [loop for loop in self._loops if f"{loop}.SP" in self._table.movables] or self._loops
        parts = [
            f"{loop} {self._amount(values, f'{loop}.PV')} (SP {self._number(values, f'{loop}.SP')})"
            for loop in moved[:3]
        ]
        making = [f"making {self._amount(values, self._production.name)}"] if self._production else []
        return ", ".join([_state(values), *parts, *making])

    def _amount(self, values: dict[str, Any], name: str) -> str:
        return f"{self._number(values, name)} {self._table.tags[name].unit}"

    def _number(self, values: dict[str, Any], name: str) -> str:
        return "BAD" if values[name] is None else f"{values[name]:z.{digits(self._table.tags[name])}f}"


def _state(values: dict[str, Any]) -> str:
    if "Shadow.Status" in values:
        return "shadow, TRIPPED" if values["SIS.Tripped"] else "shadow"
    return f"TRIPPED: {values['SIS.FirstOut']}" if values["SIS.Tripped"] else "running"


def _clock(time_s: float) -> str:
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
