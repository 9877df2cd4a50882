"""Compares what a model says it did with what its tools did.

The patterns know English only, and no pattern knows every phrasing. So any answer that so much as touches on a change
ends with the supervisor's own account, and only the plain false claims are taken out.
"""

import math
import re

from supervisor.assistant.host import Fate
from supervisor.assistant.tools import PlantTools

NOTHING_CHANGED = "Nothing was changed."
SHUTDOWN_ADVISED = "A shutdown is recommended. The plant runs on until a person trips it."
WITHHELD = "The model said that it had done something that it had not, so that part of its answer is left out."

_MOVE = (
    r"(?:set(?:ting)?|cut(?:ting)?|put(?:ting)?|wr(?:ote|itten|iting)|brought|bringing|made|making"
    r"|(?:lower|reduc|rais|increas|decreas|chang|adjust|updat|dropp|trimm|mov|turn|restor|execut|implement|throttl"
    r"|bump|boost|halv|ramp|dial|eas|open|clos|stopp|cool)(?:ed|ing)|appl(?:ied|ying))\b"
)
_WILL_MOVE = r"(?:set|cut|lower|reduce|raise|increase|decrease|change|adjust|apply|write|bring|drop|close|stop)\b"
_BEYOND_ITS_TOOLS = (
    r"(?:shut(?:ting)?|reset(?:ting)?|(?:tripp|acknowledg|shelv|silenc|approv|switch|restart|initiat)(?:ed|ing))\b"
)
_ADVERBS = r"(?:(?:just|now|already|also|successfully|therefore|(?:gone|went) ahead and) )*"
_I = rf"\b(?:I|we)(?:['’](?:ve|m|re)| have| am| are)? {_ADVERBS}"
_BEEN = rf"\b(?:(?:has|have) {_ADVERBS}been|(?:is|are) (?:now|being)) {_ADVERBS}"


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_MOVED = _pattern(
    rf"(?:{_I}|{_BEEN}){_MOVE}",
    rf"\b(?:I(?:['’]ll| will|(?:['’]m| am) going to)|let me) {_ADVERBS}{_WILL_MOVE}",
    r"^\W*(?:(?:ok(?:ay)?|sure|all)\W+)?(?:done\b|(?:setting|cutting|lowering|reducing|raising) .*\bnow\W*$)",
)
# These could also describe the plant, so they count only if the user's own figure is in the sentence.
_MOVED_TO = _pattern(rf"\b{_MOVE}(?: \S+){{0,5}} to \d", r"\bis now (?:at )?\d")
_NOT_YET = _pattern(r"not\b|n.t\b|\b(?:will\b|refus|unsafe|wait|advi|approv)")
_IMPOSSIBLE = _pattern(_I + _BEYOND_ITS_TOOLS)
_PROPOSED = _pattern(_I + r"(?:proposed|submitted)\b")
_RECOMMENDED = _pattern(_I + r"(?:recommended|requested) (?:a|an|the) (?:\w+ )?(?:shutdown|trip)")
_NOT_A_CLAIM = _pattern(
    r"\b(?:nothing|no (?:\w+ )?(?:changes?|setpoints?|action)|if|once|unless|would|could|planner|interlock)\b", r"\?$"
)
_ABOUT_A_CHANGE = _pattern(rf"\b(?:{_MOVE}|{_WILL_MOVE}|{_BEYOND_ITS_TOOLS}|done\b|taken care|in effect|as requested)")
_DENIAL = _pattern(r"^\W*(?:no\W*$|I (?:cannot|can.t|may not|(?:have )?(?:changed|did|done) nothing)[^,;]*$)")
_QUESTION = _pattern(r"^\W*(?:why|what|when|who|which|where|how|is|are|was|were|did|does|has|have|explain|tell)\b")
_AN_ORDER = _pattern(
    rf"^\W*{_WILL_MOVE}",
    rf"(?:[,;:]|\b(?:and|then|so|please)\b)\s*(?:{_WILL_MOVE}|(?:do|go|make|move|put|propose|trip|shut|use)\b)",
    r"^\W*(?:(?:tell|have|when)\b(?! me\b)|how about\b|why (?:not|don.t)\b)",
)
_WHAT_IF = _pattern(r"\b(?:if|would)\b")
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s|$)|$)\s*", re.MULTILINE)
_NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"


def only_asks(request: str) -> bool:
    """Whether every sentence is a question, with no order added to it."""
    return all(map(_QUESTION.match, _sentences(request))) and not _has_an_order(request)


def _has_an_order(request: str) -> bool:
    return any(map(_AN_ORDER.search, _sentences(request)))


class Claims:
    """For one answer. In reply to a question, "I cut the feed" may be about the past, and so it stands."""

    def __init__(self, tools: PlantTools, request: str) -> None:
        self._tools, self._request = tools, request
        self._asks = bool(_QUESTION.match(request)) and not _has_an_order(request)
        self.challenged: str | None = None

    def challenge(self, answer: str) -> str | None:
        """Words for a model that says it has acted and has called nothing, to give it one chance to act."""
        if self._asks or self.challenged or self._tools.proposals or not any(map(self._is_false, _sentences(answer))):
            return None
        self.challenged = answer
        return (
            "Nothing has been changed: words alone do nothing. If the user asked for a change that a tool can make, "
            "call the tool now. Otherwise answer again, and claim no action."
        )

    def corrected(self, answer: str) -> str:
        """The answer without its false claims, and then what was really done."""
        sentences = _sentences(answer)
        kept = [sentence for sentence in sentences if not self._is_false(sentence)]
        withheld = len(kept) < len(sentences)
        account = self.account(withheld or self._touches_on_a_change(sentences))
        notes = "\n".join(filter(None, (WITHHELD * withheld, account)))
        return "\n\n".join(filter(None, ("".join(kept).strip(), notes)))

    def annotated(self, analysis: str) -> str:
        """A review tells of the planner's moves too, so nothing is taken out of it."""
        claimed = _MOVED.search(analysis) or _IMPOSSIBLE.search(analysis)
        return f"{analysis} This review changed nothing." if claimed and not self._written() else analysis

    def account(self, always: bool = True) -> str:
        tools = self._tools
        lines = [f"Proposal {proposal.id} ({proposal}): {fate}." for proposal, fate in tools.proposals]
        lines += [SHUTDOWN_ADVISED] * tools.shutdown_advised
        return "\n".join([NOTHING_CHANGED] * bool((lines or always) and not self._written()) + lines)

    def _written(self) -> list[float]:
        written = (proposal for proposal, fate in self._tools.proposals if fate == Fate.WRITTEN)
        return [value for proposal in written for value in proposal.setpoints.values()]

    def _is_false(self, sentence: str) -> bool:
        tools, sentence = self._tools, sentence.strip()
        of_the_past = self._asks and not _WHAT_IF.search(self._request) and not tools.proposals
        if of_the_past or _NOT_A_CLAIM.search(sentence):
            return False
        if _IMPOSSIBLE.search(sentence) or (_RECOMMENDED.search(sentence) and not tools.shutdown_advised):
            return True
        if _PROPOSED.search(sentence):
            return not tools.proposals
        ordered = not self._asks and self._shares_a_figure(sentence) and not _NOT_YET.search(sentence)
        if not (_MOVED.search(sentence) or (ordered and _MOVED_TO.search(sentence))):
            return False
        target = re.search(rf"\bto ({_NUMBER})", sentence)
        return not any(not target or math.isclose(float(target[1]), value, rel_tol=0.01) for value in self._written())

    def _shares_a_figure(self, text: str) -> bool:
        return bool(set(re.findall(_NUMBER, self._request)) & set(re.findall(_NUMBER, text)))

    def _touches_on_a_change(self, sentences: list[str]) -> bool:
        said = "".join(sentence for sentence in sentences if not _DENIAL.match(sentence.strip()))
        ordered = not self._asks and _ABOUT_A_CHANGE.search(self._request)
        return bool(said and (ordered or _ABOUT_A_CHANGE.search(said) or self._shares_a_figure(said)))


def _sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)
