import io
import threading

from rich.console import Console

from exotherm.launcher.view import View
from tests.simulated import TABLE

TRIPPED = dict.fromkeys(View(Console(), TABLE).tags, 1) | {
    "TIC101.PV": None,
    "Sim.Time": 3725.0,
    "SIS.FirstOut": "manual trip",
    "Truth.Faults": "TIC101 fail",
    "Supervisor.Status": "[/bold] \x1b]0;title\x07",
}


def shown(terminal):
    screen = io.StringIO()
    view = View(Console(file=screen, force_terminal=terminal, width=100, _environ={"TERM": "xterm"}), TABLE)
    view.update(TRIPPED)
    with view.showing():
        view.say("supervisor", "At 61 s: [red]as typed\x1b]0;title\x07")
    return screen.getvalue()


def test_a_terminal_gets_the_panel_and_outside_text_stays_text():
    screen = shown(terminal=True)
    for words in ("1:02:05  1x  TRIPPED: manual trip", "BAD", "exotherm reset", "[/bold]", "[red]as typed"):
        assert words in screen
    assert "\x1b]" not in screen


def test_a_pipe_gets_plain_lines():
    fault, status, news = shown(terminal=False).splitlines()
    assert fault == " 1:02:05  fault      TIC101 fail"
    assert "TRIPPED: manual trip, TIC101 BAD K" in status
    assert news == " 0:01:01  supervisor [red]as typed ]0;title "


def test_a_reader_who_has_stopped_holds_nothing_up():
    released = threading.Event()

    class Blocked(io.StringIO):
        def write(self, text):
            released.wait()
            return super().write(text)

    view = View(Console(file=(screen := Blocked()), force_terminal=False), TABLE)
    with view.showing():
        for _ in range(20_000):
            view.say("twin", "news")
        assert screen.getvalue() == ""
        released.set()
    assert 0 < screen.getvalue().count("news") < 20_000
