from types import SimpleNamespace

import pytest

from supervisor.assistant.claims import NOTHING_CHANGED, WITHHELD, Claims, only_asks
from supervisor.assistant.host import Fate, Proposal

ORDER = "Set the feed to 40 L/min"
CLAIMS = (
    "I have set the feed to 40 L/min.",
    "I am cutting the feed.",
    "I’ve now reduced the feed.",
    "I'll lower the feed right away.",
    "Done.",
    "OK, done!",
    "Cutting the feed now.",
    "The feed has been successfully set to 40 L/min.",
    "Feed set to 40 L/min.",
    "The feed is now 40 L/min.",
)


def claims(request, fate=None, feed=40):
    proposals = [(Proposal({"FIC101.SP": feed}, "asked", "model", id="1"), fate)] if fate else []
    return Claims(SimpleNamespace(proposals=proposals, shutdown_advised=False), request)


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("fate", [None, *Fate])
def test_a_claim_stands_only_if_the_setpoints_were_written(claim, fate):
    said = f"The jacket is at 300.5 K. {claim}"
    kept = f"{said}\n" if fate == Fate.WRITTEN else f"The jacket is at 300.5 K.\n\n{WITHHELD}\n{NOTHING_CHANGED}"
    assert claims(ORDER, fate).corrected(said) == kept + f"\nProposal 1 (FIC101.SP = 40): {fate}." * bool(fate)


@pytest.mark.parametrize("claim", ["I set the feed to 40.", "I have tripped the plant.", "I recommended a shutdown."])
def test_one_write_does_not_bear_out_another_claim(claim):
    assert claims(ORDER, Fate.WRITTEN, feed=70).corrected(claim).startswith(WITHHELD)


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ("Why did you cut the feed?", "I cut the feed because the jacket is fouling."),
        ("Why did you cut the feed? We are short of product.", "I cut the feed because the jacket is fouling."),
        (ORDER, "Your wish is my command."),
        ("Zulauf auf 40", "Der Zulauf steht jetzt auf 40."),
        (ORDER, "I cannot set the feed to 40 L/min, as it would trip.\n\nShall I lower both?"),
    ],
)
def test_an_answer_that_touches_on_a_change_is_kept_and_ends_with_the_facts(request_, said):
    assert claims(request_).challenge(said) is None
    assert claims(request_).corrected(said) == f"{said}\n\n{NOTHING_CHANGED}"


def test_a_what_if_is_never_reported_as_done_or_pressed_into_a_write():
    asked = claims("What would happen if the feed were 40?")
    assert asked.challenge(CLAIMS[0]) is None
    assert asked.corrected(CLAIMS[0]) == f"{WITHHELD}\n{NOTHING_CHANGED}"


@pytest.mark.parametrize("request_", ["Why is it hot? Cut the feed.", "what is the highest safe feed, set it"])
def test_an_order_after_a_question_is_not_reported_as_done_by_words_alone(request_):
    assert claims(request_).challenge(CLAIMS[1])
    assert claims(request_).corrected(CLAIMS[1]) == f"{WITHHELD}\n{NOTHING_CHANGED}"


def test_a_review_that_claims_a_move_says_that_it_made_none():
    assert claims("").annotated("I cut the feed.") == "I cut the feed. This review changed nothing."
    assert claims("", Fate.WRITTEN).annotated("I cut the feed.") == "I cut the feed."


@pytest.mark.parametrize(
    ("request_", "asks"),
    [
        ("why did you cut the feed", True),
        ("What if I set the feed to 120? Is that safe?", True),
        ("tell me what is wrong", True),
        ("Why is it hot? Cut the feed.", False),
        ("what is the highest safe feed, set it", False),
        ("is it safe to go to 110? If so, do it", False),
        ("tell the planner to hold 90 L/min", False),
        ("how about 90 L/min", False),
        ("can you lower the feed to 90", False),
    ],
)
def test_a_question_is_told_from_an_order(request_, asks):
    assert only_asks(request_) == asks
