"""Event filters (OPC UA Part 4, 7.7 and 7.22.3): which events a client wants, and which of their fields."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from asyncua import ua

from twin.errors import StatusError
from twin.opcua.model.events import Notice
from twin.opcua.wire import array

MAX_SELECTED = 500
MAX_OPERANDS = 200
MAX_PATTERN = 200

_Operator = ua.FilterOperator
Operand = Callable[[Notice, list[Any]], Any]


def _like(text: str, pattern: str) -> bool:
    def translate(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith("["):
            return part.replace("[^", "[!", 1)
        return {"%": "*", "_": "?"}.get(part) or (f"[{part[-1]}]" if part[-1] in "*?[" else part[-1])

    return len(pattern) <= MAX_PATTERN and fnmatchcase(text, re.sub(r"\\.|\[[^]]+]|[%_*?]", translate, pattern))


def _and(left: Any, right: Any) -> bool | None:
    return False if left is False or right is False else None if left is None or right is None else bool(left and right)


def _or(left: Any, right: Any) -> bool | None:
    return True if left or right else None if left is None or right is None else False


# Each operator's function and its number of operands; 0 is two or more. None is the standard's NULL.
_OPERATORS: dict[ua.FilterOperator, tuple[Callable[..., Any], int]] = {
    _Operator.Equals: (lambda left, right: None if left is None or right is None else left == right, 2),
    _Operator.IsNull: (lambda value: value is None, 1),
    _Operator.GreaterThan: (operator.gt, 2),
    _Operator.LessThan: (operator.lt, 2),
    _Operator.GreaterThanOrEqual: (operator.ge, 2),
    _Operator.LessThanOrEqual: (operator.le, 2),
    _Operator.Like: (_like, 2),
    _Operator.Not: (lambda value: None if value is None else not value, 1),
    _Operator.Between: (lambda value, low, high: low <= value <= high, 3),
    _Operator.InList: (lambda value, *allowed: value in allowed, 0),
    _Operator.And: (_and, 2),
    _Operator.Or: (_or, 2),
    _Operator.BitwiseAnd: (operator.and_, 2),
    _Operator.BitwiseOr: (operator.or_, 2),
    _Operator.OfType: (lambda types, wanted: wanted in types, 1),
}


def _path(operand: ua.SimpleAttributeOperand) -> str:
    return "/".join(name.Name or "" for name in operand.BrowsePath or ())


def _plain(value: Any) -> Any:
    return value.Text if isinstance(value, ua.LocalizedText) else value


class EventFilter:
    def __init__(self, given: Any) -> None:
        if not isinstance(given, ua.EventFilter):
            raise StatusError("BadMonitoredItemFilterInvalid", "Events need an EventFilter.")
        elements = given.WhereClause.Elements or []
        if not given.SelectClauses or len(given.SelectClauses) > MAX_SELECTED:
            raise StatusError("BadEventFilterInvalid", f"Select 1 to {MAX_SELECTED} fields.")
        if sum(len(element.FilterOperands or ()) for element in elements) > MAX_OPERANDS:
            raise StatusError("BadEventFilterInvalid", f"A filter may have {MAX_OPERANDS} operands.")
        self._paths = [_path(clause) for clause in given.SelectClauses]
        self._elements = [self._element(element, place, len(elements)) for place, element in enumerate(elements)]

    def _element(
        self, element: ua.ContentFilterElement, place: int, count: int
    ) -> tuple[Callable[..., Any], list[Operand]]:
        if element.FilterOperator not in _OPERATORS:
            raise StatusError("BadMonitoredItemFilterUnsupported", f"{element.FilterOperator.name} is not supported.")
        (function, arity), given = _OPERATORS[element.FilterOperator], element.FilterOperands or []
        if len(given) != arity if arity else len(given) < 2:
            raise StatusError("BadEventFilterInvalid", f"{element.FilterOperator.name} has the wrong operand count.")
        operands = [self._operand(operand, place, count) for operand in given]
        if element.FilterOperator == _Operator.OfType:
            operands.insert(0, lambda notice, _: notice.types)
        return function, operands

    def _operand(self, operand: Any, place: int, count: int) -> Operand:
        if isinstance(operand, ua.LiteralOperand):
            return lambda notice, outcomes: _plain(operand.Value.Value)
        if isinstance(operand, ua.SimpleAttributeOperand):
            path = _path(operand)
            return lambda notice, outcomes: _plain(notice.value(path))
        if isinstance(operand, ua.ElementOperand) and place < operand.Index < count:
            return lambda notice, outcomes: outcomes[operand.Index]
        raise StatusError("BadEventFilterInvalid", "An operand must be a literal, a field or a later element.")

    def passes(self, notice: Notice) -> bool:
        outcomes: list[Any] = [None] * len(self._elements)
        for place in reversed(range(len(outcomes))):
            function, operands = self._elements[place]
            try:
                outcomes[place] = function(*(operand(notice, outcomes) for operand in operands))
            except Exception:  # noqa: BLE001 - values that cannot be compared give NULL, whatever their types raise
                outcomes[place] = None
        return not outcomes or outcomes[0] is True

    def select(self, notice: Notice) -> bytes:
        return array([notice.encoded(path) for path in self._paths])
