"""Tool calls that a model wrote as text, in the forms that models are trained on.

A server turns these into calls only if it has the right parser for its model, and otherwise passes them on as words.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from supervisor.llm.messages import ToolSpec

Call = tuple[str, Any]

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
_WRAPPER_KEYS = ("function", "tool_call", "tool_calls", "function_call", "functionCall", "tool_use", "tool_uses")

_MARKUP = r"<[^<>\n]{1,60}>|\[/?[A-Z_]{4,20}\]|```\w*"
_CALL_TAG = re.compile(
    r"<[^<>\s]{0,12}(?:tool[_▁]?(?:call|use|code)|function[_=\s>]|invoke\b|python_tag|_ACTION)|\[TOOL_(?:CALL|REQ)"
    r"|\bto=functions\.|```tool|^Action Input:|\bfunctools\[",
    re.IGNORECASE | re.MULTILINE,
)
_CALL_KEY = re.compile(r"""["'](?:tool|arguments|tool_calls?)["']\s*:""")
# Between a tool's name and its arguments: special tokens, a call's number or id, or a label.
_GLUE = rf"""(?:[\s:>"]|(?<=:)\d+|\[CALL_ID\]\w+|{_MARKUP}|json|Action Input|[Aa]rguments){{0,16}}+"""
_XML_CALL = (
    r"""<(?:function=|[^<>\s/]*invoke name=")(?P<xml>[\w.]+)"?>(?!\s*\{)|<tool_call>\s*(?P<glm>\w+)\s*(?=<arg_|</)"""
)
_XML_END = re.compile(r"</(?:function|[^<>\s]*invoke|tool_call)>")
_XML_ARGUMENT = re.compile(
    r"""\s*(?:<(?:parameter=|[^<>\s/]*parameter name=")([\w.]+)[^<>]*>(.*?)</[^<>\s]*parameter>"""
    r"|<arg_key>([\w.]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)\s*",
    re.DOTALL,
)
_GEMMA_TEXT = r'(?:<\|"\|>|<escape>)(.*?)(?:<\|"\|>|<escape>)'
_BRACKET_OR_TEXT = re.compile(rf"""{_GEMMA_TEXT}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[(){{}}\[\]]""", re.DOTALL)
_LOOSE_ENDS = re.compile(rf"{_MARKUP}|[\s\[\](),;`]")
_HEDGE = re.compile(
    r"\b(?:would|could|might|example|instead|against|won.t|(?:will|did|shall|have|am|do) not|didn.t|haven.t|nothing"
    r"|no change|never mind|second thought|considered|ignored?|(?:should|shall) I|want me|if you|comment)\b",
    re.IGNORECASE,
)


class Unclear(Exception):
    """The text holds a call that cannot be read, or that the model may only be talking about."""


def calls_in(text: str, tools: Sequence[ToolSpec]) -> list[Call]:
    """Each call's name and arguments, unchecked. Raises `Unclear`, as a guess could move the plant."""
    schemas = {tool.name: tool.schema for tool in tools}
    names = "|".join(map(re.escape, schemas)) or r"[a-z]+_[a-z_]+"
    start = re.compile(rf"{_XML_CALL}|\b(?P<python>{names})(?=\()|\b(?P<named>{names}){_GLUE}(?=\{{)|(?=\{{)")
    calls: list[Call] = []
    before, position, after_last = "", 0, 0
    while found := start.search(text, position):
        try:
            more, position = _read(found, text, schemas)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if found.lastgroup and schemas:
                raise Unclear from None
            break
        if more:
            calls += more
            before, after_last = before + text[after_last : found.start()], position
    after = text[after_last:]
    prose, tagged = before + after, _CALL_TAG.search(text)
    if _CALL_KEY.search(prose) or re.search(rf"""(?:<|name["']?\s*[:=>]\s*["']?)(?:{names})\b""", after):
        raise Unclear
    if not calls:
        if tagged:
            raise Unclear
    elif _HEDGE.search(prose) or ("{" in after if tagged else _LOOSE_ENDS.sub("", after)):
        raise Unclear
    return calls


def parsed(arguments: Any) -> Any:
    """Servers send arguments as an object, as JSON text, or as that text encoded twice."""
    for _ in range(2):
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments.strip() or "{}")
    return {} if arguments is None else arguments


def _read(found: re.Match[str], text: str, schemas: Mapping[str, Any]) -> tuple[list[Call], int]:
    """The calls that start at `found`, and where they end."""
    if name := found["xml"] or found["glm"]:
        if not (closing := _XML_END.search(text, found.end())):
            raise ValueError("the call is not closed")
        fields = schemas.get(name, {}).get("properties", {})
        return [(name, dict(_xml_arguments(text[found.end() : closing.start()].strip(), fields)))], closing.end()
    end = _closing(text, found.end())
    body = text[found.end() : end]
    if found["python"]:
        return [(found["python"], _python_arguments(body))], end
    try:
        value = _literal(body)
    except (ValueError, SyntaxError, TypeError):
        if found["named"]:
            raise
        return [], end
    return list(_json_calls(value, schemas)) or ([(found["named"], value)] if found["named"] else []), end


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_OR_TEXT.finditer(text, start):
        depth += (token[0] in ("(", "{", "[")) - (token[0] in (")", "}", "]"))
        if not depth:
            return token.end()
    raise ValueError("a bracket is not closed")


def _literal(text: str) -> Any:
    """JSON, a Python literal, or Gemma's form with bare keys."""
    with suppress(ValueError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError):
        return _python(_expression(text))
    keys_and_texts = re.compile(rf"{_GEMMA_TEXT}|(?<=[{{,])\s*([\w.]+)(?=:)", re.DOTALL)
    return json.loads(keys_and_texts.sub(lambda part: json.dumps(part[2] or part[1]), text))


def _expression(text: str) -> ast.expr:
    """Only parsed, never evaluated."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode="eval").body


def _python(node: ast.expr) -> Any:
    """Through JSON, which has no sets, bytes or complex numbers."""
    if isinstance(node, ast.Name) and node.id in ("true", "false", "null"):
        return json.loads(node.id)
    return json.loads(json.dumps(ast.literal_eval(node)))


def _python_arguments(brackets: str) -> Any:
    match _expression(f"tool{brackets}"):
        case ast.Call(args=[], keywords=keywords):
            return {str(keyword.arg): _python(keyword.value) for keyword in keywords}
    return _literal(brackets[1:-1].strip())


def _xml_arguments(body: str, fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """These forms do not quote text, so the schema says which values are text."""
    position = 0
    while position < len(body):
        if not (found := _XML_ARGUMENT.match(body, position)):
            raise ValueError("no argument")
        key, position = found[1] or found[3], found.end()
        value = (found[2] or found[4] or "").strip()
        if fields.get(key, {}).get("type") != "string":
            with suppress(ValueError, SyntaxError, TypeError):
                value = _literal(value)
        yield key, value


def _json_calls(value: Any, schemas: Mapping[str, Any]) -> Iterator[Call]:
    if isinstance(value, list):
        for each in value:
            yield from _json_calls(each, schemas)
    if not isinstance(value, dict):
        return
    name_keys = (*_NAME_KEYS, "action") if "action_input" in value else _NAME_KEYS
    name_key = next((key for key in name_keys if isinstance(value.get(key), str)), None)
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in value), None)
    if name_key and arguments_key:
        yield value[name_key], parsed(value[arguments_key])
    elif name_key and (value[name_key] in schemas or name_key == "tool"):
        yield value[name_key], {key: each for key, each in value.items() if key != name_key}
    elif len(value) == 1 and value.keys() <= schemas.keys():
        yield next(iter(value.items()))
    else:
        yield from _json_calls([value[key] for key in _WRAPPER_KEYS if key in value], schemas)
