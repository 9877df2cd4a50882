"""The audit log for a person: a line for each thing that happened, or the whole story of one."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from supervisor.assistant.catalogue import spelt_out
from supervisor.live.reporting.audit import read_audit
from supervisor.llm.tools import plain
from twin.errors import UserError

Record = dict[str, Any]

_DETAIL = ("instructions", "prompt", "reply", "tool", "panel", "landing")
_LINE = 160


def latest(path: Path, count: int, everything: bool) -> list[Record]:
    """A landing is detail unless it failed."""
    records = (r for r in read_audit(path) if everything or r["kind"] not in _DETAIL or r.get("refusal"))
    return list(deque(records, maxlen=count or None))


def story(path: Path, name: str) -> list[Record]:
    """A proposal's or a cycle's records, with those of the cycle that made it and of the panel that heard it."""
    names = {name}
    for record in read_audit(path):
        # A proposal's record comes before its panel's, so one pass finds both.
        if record["kind"] in ("proposal", "cycle") and (linked := {record.get("id"), record.get("cycle")}) & names:
            names |= {each for each in linked if each}
    if not (records := [r for r in read_audit(path) if {r.get("id"), r.get("cycle"), r.get("digest")} & names]):
        raise UserError(f"{path} has no proposal or cycle {name[:60]!r}. `exotherm audit` lists them.")
    return records


def lines(records: Iterable[Record], whole: bool) -> Iterator[str]:
    for record in records:
        name = record.get("id") or record.get("cycle") or record.get("digest") or ""
        head = f"{record['at'][:19].replace('T', ' ')} {record['time_s']:7.0f} s  {name:8}  "
        text = plain(_in_words(record))
        if not whole:
            text = " ".join(text.split())
            text = text if len(text) <= _LINE else f"{text[: _LINE - 3]}..."
        # Indented, so that no text can pass for a record of its own.
        yield head + text.replace("\n", "\n    ")


def _call(call: Record) -> str:
    return f"{call['name']}({json.dumps(call['arguments'], ensure_ascii=False)})"


def _in_words(r: Record) -> str:
    match r["kind"]:
        case "proposal":
            return f"{r['source']} proposed {spelt_out(r['setpoints'])} in {r['mode']} mode: {r['reason']}"
        case "verdict":
            return f"The gate {'passed' if r['passed'] else 'refused'} it: {r['reason']}"
        case "ruling":
            return f"{r['user']} {'approved' if r['approved'] else 'rejected'} it"
        case "write":
            return f"Wrote {spelt_out(r['setpoints'])}"
        case "landing":
            outcome = f"did not land: {r['refusal']}" if r["refusal"] else f"took effect, in place of {r['old']:g}"
            return f"{r['tag']} = {r['new']:g} {outcome}"
        case "write refused":
            return f"The plant refused the write: {r['reason']}"
        case "withdrawn":
            return f"Withdrawn: {r['reason']}"
        case "veto":
            return f"The panel vetoed it: {r['reason']}"
        case "goal ended":
            return f"The goal from {r['source']} ({spelt_out(r['setpoints'])}) ended: {r['reason']}"
        case "shutdown advice":
            return f"{r['source']} recommended a shutdown: {r['reason']}"
        case "coordination":
            return f"For {r['user']}'s goal, the coordinator chose {spelt_out(r['targets'])}. {r['account']}"
        case "diagnosis":
            return f"Diagnosis: {r['finding']}{': ' * bool(r['evidence'])}{r['evidence']}"
        case "cycle" if "question" in r:
            return f"{r['user']} asked {r['model']}: {r['question']}"
        case "cycle" if "words" in r:
            return f"{r['user']} gave {r['model']} a goal: {r['words']}"
        case "cycle":
            return f"{r['model']} began a {r['purpose']}"
        case "cycle end":
            ending = f"failed ({r['failure']}: {r['why']})" if r["failure"] else "is done"
            return f"The {r['purpose']} {ending}, for ${r['cost_usd']:.4f}"
        case "instructions":
            return f"Tools: {', '.join(tool['name'] for tool in r['tools']) or 'none'}. System prompt:\n{r['system']}"
        case "prompt":
            under = f" (instructions {r['instructions']}, {r['earlier']} earlier turns)" if "instructions" in r else ""
            return f"The model was told{under}:\n{r['text']}"
        case "reply":
            cost = f"{r['usage']['input']} tokens in, {r['usage']['output']} out, ${r['cost_usd']:.4f}"
            said = filter(None, (r["text"], *map(_call, r["calls"])))
            return "\n".join((f"The model replied ({cost}, {r['latency_s']:.1f} s):", *said))
        case "tool":
            outcome = "which failed" if r["failed"] else "and got"
            return f"{r.get('user', 'The model')} called {_call(r)}, {outcome}:\n{r['result']}"
        case "panel":
            return f"{r['role']}: {r.get('position') or r['action']}. {r.get('argument') or r['reason']}"
        case "moderation":
            return f"{r['user']} told the panel to {r['action']}"
        case "review":
            return "\n".join((f"Review: {r['status']}. {r['analysis']}", *r["recommendations"]))
    return json.dumps(r)
