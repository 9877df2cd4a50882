"""Failures that are the user's to fix. Commands print their message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import Enum


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


class Refusal(Enum):
    """Why the plant refuses a write or a call. Each value is the name of its OPC UA status code."""

    UNKNOWN_TAG = "BadNodeIdUnknown"
    READ_ONLY = "BadNotWritable"
    WRONG_USER = "BadUserAccessDenied"
    WRONG_TYPE = "BadTypeMismatch"
    NOT_FINITE = "BadInvalidArgument"
    OUT_OF_RANGE = "BadOutOfRange"
    WRONG_MODE = "BadInvalidState"


class Refused(UserError):
    """A write or a call that changed nothing."""

    def __init__(self, refusal: Refusal, message: str) -> None:
        super().__init__(message)
        self.refusal = refusal


class StatusError(UserError):
    """A refusal that only OPC UA has a name for: `status` is that of its status code."""

    def __init__(self, status: str, message: str = "") -> None:
        super().__init__(message)
        self.status = status


def suggest(word: str, allowed: Iterable[str], most: int = 25) -> str:
    """The end of an error message: the near miss, if any, and the allowed values, if they are few."""
    by_lower = {name.lower(): name for name in allowed}
    near = get_close_matches(word[:100].lower(), by_lower, n=1)
    parts = [f"Did you mean '{by_lower[near[0]]}'?"] if near else []
    if len(by_lower) <= most:
        parts.append(f"Allowed: {', '.join(by_lower.values())}.")
    return " ".join(parts)


def choose(word: str, allowed: Iterable[str], what: str) -> str:
    """The allowed name that `word` spells, in any letter case."""
    names = list(allowed)
    for name in names:
        if name.lower() == word.strip().lower():
            return name
    raise UserError(f"unknown {what} {word[:100]!r}. {suggest(word, names)}".rstrip())


def sole(error: Exception, *expected: type[Exception]) -> Exception:
    """The first error in a task group's, if all are `expected`, and otherwise the group.

    `except*` cannot do this: before Python 3.11.4 it wraps whatever is raised in it again, even a cancellation.
    """
    if isinstance(error, ExceptionGroup) and error.split(expected)[1] is None:
        return sole(error.exceptions[0], *expected)
    return error
