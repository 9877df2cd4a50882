"""What a campaign is expected to cost, before anything is spent."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from exotherm.campaign.models.responses import Setup
from exotherm.campaign.models.variants import DIAGNOSERS
from supervisor.llm.access import find_access, why_no_model
from supervisor.llm.budget import Prices
from supervisor.llm.messages import Usage
from twin.errors import UserError

# Assumed, not measured: a proposer has five reviews of three calls, and a diagnoser five windows of one.
_PROPOSER_CALLS, _DIAGNOSER_CALLS = 15, 5
_CALL = Usage(input=4000, output=500)
_HEADROOM = 2


@dataclass(frozen=True)
class Estimate:
    """`lines` has one for each model. `limit_usd` is where spending stops, unless the user sets another sum."""

    lines: list[str]
    expected_usd: float
    limit_usd: float


def estimate(runs: Iterable[Setup]) -> Estimate:
    lines, total_usd, dearest_call_usd = [], 0.0, 0.0
    for setup, count in Counter(runs).items():
        settings = setup.settings
        if (access := find_access(settings)) is None:
            raise UserError(f"{setup.kind} needs a language model: {why_no_model(settings)}.")
        prices, calls = Prices(settings, access.self_hosted), count * _calls(setup)
        total_usd += (usd := calls * prices.of(_CALL))
        dearest_call_usd = max(dearest_call_usd, prices.of(Usage(5 * _CALL.input, settings.max_tokens)))
        lines.append(f"{setup.kind}: {count} runs, about {calls} calls to {settings.name} at {access.url}, ${usd:.2f}")
    # Each worker books its call's worst case before it makes it.
    return Estimate(lines, total_usd, _HEADROOM * total_usd + dearest_call_usd * (os.cpu_count() or 1))


def _calls(setup: Setup) -> int:
    return _DIAGNOSER_CALLS if setup.kind in DIAGNOSERS else _PROPOSER_CALLS
