"""Mistakes that are made in safety PLCs, each as an edit of the example's program, with a cause that it harms."""

# ruff: noqa: E501

from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "fat"

HOT, PRESSED, FULL, UNSTIRRED = "high temperature", "high pressure", "high level", "agitator stopped"
VOTE = "sum(each is None or each >= 80 for each in celsius) >= 2"
MISTAKES = {
    "a missing effect": (FULL, "pressed or stopped or full", "pressed or stopped"),
    "an effect too many": (HOT, "stop_charging = pressed", "stop_charging = hot or pressed"),
    "crossed outputs": (UNSTIRRED, "[not stop_dosing, not stop_charging,", "[not stop_charging, not stop_dosing,"),
    "an output that is energised to trip": (HOT, "not cool, not cool,", "not cool, cool,"),
    "1oo3 for 2oo3": (HOT, "celsius) >= 2", "celsius) >= 1"),
    "3oo3 for 2oo3": (HOT, "celsius) >= 2", "celsius) >= 3"),
    "2oo2 for 1oo2": (PRESSED, "max(kilopascals)", "min(kilopascals)"),
    "an average for a vote": (HOT, VOTE, f"{VOTE} if None in celsius else sum(celsius) / 3 >= 80"),
    "one transmitter read twice": (HOT, "analogue[0:3]", "[analogue[0], analogue[1], analogue[1]]"),
    "a limit that is 1 K high": (HOT, "each >= 80", "each >= 81"),
    "a limit that is 1 K low": (HOT, "each >= 80", "each >= 79"),
    "a wrong range": (HOT, "scaled(counts, 0, 160)", "scaled(counts, 0, 150)"),
    "0 to 20 mA for 4 to 20": (PRESSED, "(counts - 4000) / 16000", "counts / 20000"),
    "a failed transmitter that does not vote": (HOT, "each is None or each", "each is not None and each"),
    "no trip with every transmitter failed": (PRESSED, "not kilopascals or max", "bool(kilopascals) and max"),
    "a broken wire taken for a low reading": (HOT, "3600, 21000", "-1, 21000"),
    "over range taken for a failure": (PRESSED, "3600, 21000", "3600, 20000"),
    "a contact read the wrong way round": (FULL, "not level_ok and", "level_ok and"),
    "a slow timer": (FULL, "Trip(2000)", "Trip(3000)"),
    "a fast timer": (UNSTIRRED, "Trip(5000)", "Trip(4000)"),
    "no timer": (HOT, "Trip(1000)", "Trip(0)"),
    "a timer that keeps its time": (UNSTIRRED, "self.stood else 0", "self.stood else self.elapsed_ms * (not reset)"),
    "no latch": (FULL, "Trip(2000)", "Trip(2000, latching=False)"),
    "a latch where there is none": ("pump dead-headed", "10_000, latching=False", "10_000"),
    "a reset while the cause stands": (PRESSED, "if cause and self.elapsed_ms", "if reset:\n            self.tripped = False\n        elif cause and self.elapsed_ms"),
    "a reset that does nothing": ("emergency stop", "not no_emergency, step_ms, reset", "not no_emergency, step_ms, False"),
    "a forgotten permissive": (UNSTIRRED, "not stirring and not shut", "not stirring"),
    "a bypass that does nothing": (FULL, " and not level_key", ""),
    "a bypass that reaches another cause": ("emergency stop", "(not no_emergency,", "(not no_emergency and not level_key,"),
}  # fmt: skip


def source_with(mistake):
    source = (EXAMPLE / "logic.py").read_text(encoding="utf-8")
    _, right, wrong = MISTAKES[mistake]
    assert source.count(right) == 1, mistake
    return source.replace(right, wrong)
