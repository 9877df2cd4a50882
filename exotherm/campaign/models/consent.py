"""The options and the question by which a user agrees to pay for a model's calls."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from exotherm.cli import Callback
from twin.errors import UserError

if TYPE_CHECKING:
    from exotherm.campaign.models.spending import Estimate


@dataclass(frozen=True)
class Consent:
    yes: bool = False
    offline: bool = False
    max_usd: float | None = None

    def limit_usd(self, estimate: "Estimate") -> float:
        """Shows the expected cost, and raises `UserError` unless the user agrees to it."""
        limit = estimate.limit_usd if self.max_usd is None else self.max_usd
        total = f"Expected cost: ${estimate.expected_usd:.2f}. Spending stops at ${limit:.2f}."
        click.echo("\n".join((*estimate.lines, total)), err=True)
        try:
            agreed = self.yes or click.confirm("Go on?", err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise UserError("Nothing was spent. To agree without being asked, add --yes.")
        return limit


def with_consent(command: Callback) -> Callback:
    """Add the options. The command gets them as `consent`."""

    @click.option("--yes", is_flag=True, help="Agree to a language model's expected cost.")
    @click.option("--max-usd", type=float, metavar="USD", help="Where spending stops.  [default: twice that]")
    @click.option("--offline", is_flag=True, help="Call no model: use only the responses kept under --out.")
    @functools.wraps(command)
    def consenting(*args: Any, yes: bool, max_usd: float | None, offline: bool, **options: Any) -> Any:
        if max_usd is not None and not 0 <= max_usd <= 1e6:
            raise UserError("--max-usd must be from 0 to 1000000.")
        return command(*args, consent=Consent(yes, offline, max_usd), **options)

    return consenting
