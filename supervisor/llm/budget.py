"""What calls cost, and the monthly limit on them."""

import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from supervisor.llm.messages import Failure, ModelFailed, Prompt, Usage
from twin.config.secrets import private_folder, write_private
from twin.config.sections.model import ModelSettings
from twin.errors import UserError

FORMAT_VERSION = 1
# Prose has about four bytes to a token and JSON of numbers about three, so this errs on the dear side.
_BYTES_PER_TOKEN = 2
_VENDOR_PREAMBLE_TOKENS = 600


class Prices:
    """The settings' prices, else the model's listed ones. A self-hosted model that has none is free."""

    def __init__(self, settings: ModelSettings, self_hosted: bool) -> None:
        self._settings = settings
        given = [price is not None for price in (settings.input_usd_per_mtok, settings.output_usd_per_mtok)]
        fix = "Set both model.input_usd_per_mtok and model.output_usd_per_mtok."
        if any(given) and not all(given):
            raise UserError(f"The model has only one of its two prices. {fix}")
        self._listed = not any(given)
        try:
            self.of(Usage())
        except LookupError:
            if not self_hosted:
                raise UserError(f"No price is known for {settings.name!r}, so no budget could hold. {fix}") from None
            self._listed = False

    def of(self, usage: Usage) -> float:
        settings = self._settings
        if not self._listed:
            input_usd, output_usd = settings.input_usd_per_mtok or 0.0, settings.output_usd_per_mtok or 0.0
            return max(usage.input * input_usd + usage.output * output_usd, 0.0) / 1e6
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(genai_prices.calc_price(tokens, settings.name).total_price)

    def at_most(self, prompt: Prompt) -> float:
        """With nothing cached yet, and the longest reply allowed."""
        tokens = len(json.dumps(prompt.content())) // _BYTES_PER_TOKEN + _VENDOR_PREAMBLE_TOKENS
        return self.of(Usage(tokens, self._settings.max_tokens, cache_write=tokens))


def _counted(months: dict[str, float], month: str) -> float:
    """Spending in a later month means that the clock was set back, which must not open the budget again."""
    newest = max(months, default=month)
    return months.get(month, 0.0) + (months[newest] if newest > month else 0.0)


class Budget:
    """A call's worst case is booked before it is made, so neither a crash nor calls side by side can overspend.

    Months are UTC. Processes may share the file.
    """

    def __init__(self, path: Path, limit_usd: float, now: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.limit_usd, self._path, self._now = limit_usd, path, now
        self._lock = FileLock(private_folder(path.parent) / f".{path.name}.lock")
        self._months = self._load()
        self._open_usd, self._refused_in = 0.0, ""

    @property
    def month(self) -> str:
        return f"{self._now():%Y-%m}"

    @property
    def spent_usd(self) -> float:
        """Without the calls now under way."""
        return max(_counted(self._months, self.month) - self._open_usd, 0.0)

    @property
    def used_percent(self) -> float:
        """100 once a call has been refused, as what is left is then of no use."""
        if self._refused_in == self.month:
            return 100.0
        return min(100 * self.spent_usd / self.limit_usd, 100.0) if self.limit_usd else 0.0

    def reserve(self, usd: float) -> Callable[[float], None]:
        """Returns the function to call, once, with what the call really cost."""
        month = self.month
        try:
            self._book(month, usd, self.limit_usd if usd else math.inf)
        except (UserError, OSError) as error:
            raise ModelFailed(Failure.BUDGET, f"spending cannot be recorded: {error}", free=True) from None
        self._open_usd, self._refused_in = self._open_usd + usd, ""

        def settle(cost_usd: float) -> None:
            self._open_usd -= usd
            try:
                self._book(month, cost_usd - usd, math.inf)
            except (UserError, OSError):
                return  # the reservation stands

        return settle

    def _book(self, month: str, usd: float, limit_usd: float) -> None:
        with self._lock:
            months = self._months = self._load()
            if _counted(months, month) + usd > limit_usd:
                self._refused_in = month
                left = max(limit_usd - _counted(months, month), 0.0)
                detail = f"${left:.2f} of ${limit_usd:g} is left and a call may cost ${usd:.2f}"
                raise ModelFailed(Failure.BUDGET, f"{detail}; raise model.monthly_budget_usd", free=True)
            months = months | {month: round(months.get(month, 0.0) + usd, 9)}
            write_private(self._path, json.dumps({"version": FORMAT_VERSION, "spent_usd": months}).encode())
            self._months = months

    def _load(self) -> dict[str, float]:
        try:
            content = json.loads(self._path.read_bytes())
            if content["version"] > FORMAT_VERSION:
                raise UserError(f"{self._path} has format {content['version']}, which needs a newer Exotherm.")
            return {month: float(usd) for month, usd in content["spent_usd"].items()}
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{self._path} cannot be read. Delete it to count this month from zero.") from None
