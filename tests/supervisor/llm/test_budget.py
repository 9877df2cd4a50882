from datetime import UTC, datetime

import pytest

from supervisor.llm.budget import Budget, Prices
from supervisor.llm.messages import ModelFailed, Usage
from twin.config.sections.model import ModelSettings
from twin.errors import UserError


def in_month(path, month):
    return Budget(path / "budget.json", 1.0, lambda: datetime(2027, month, 28, tzinfo=UTC))


def test_calls_side_by_side_and_a_crash_cannot_overspend(tmp_path):
    budget = in_month(tmp_path, 1)
    settle = budget.reserve(0.6)
    with pytest.raises(ModelFailed, match=r"\$0.40 of \$1 is left"):
        budget.reserve(0.6)
    settle(0.1)
    budget.reserve(0.6)
    assert in_month(tmp_path, 1).spent_usd == pytest.approx(0.7)


def test_each_month_starts_from_zero_and_format_1_opens(tmp_path):
    (tmp_path / "budget.json").write_text('{"version": 1, "spent_usd": {"2027-01": 0.9}}')
    assert [in_month(tmp_path, month).used_percent for month in (1, 2)] == [90, 0]


def test_a_clock_set_back_into_another_month_does_not_open_the_budget_again(tmp_path):
    in_month(tmp_path, 2).reserve(0.9)(0.9)
    budget = in_month(tmp_path, 1)
    assert budget.used_percent == 90
    with pytest.raises(ModelFailed, match=r"\$0.10 of \$1 is left"):
        budget.reserve(0.2)


def test_a_damaged_record_is_never_taken_for_an_empty_one(tmp_path):
    budget = in_month(tmp_path, 1)
    (tmp_path / "budget.json").write_text("{")
    with pytest.raises(ModelFailed, match="cannot be recorded"):
        budget.reserve(0.01)
    with pytest.raises(UserError, match="Delete it"):
        in_month(tmp_path, 1)


def test_a_hosted_model_needs_a_price_and_a_self_hosted_one_is_free():
    usage = Usage(input=1_000_000, output=100_000)
    assert Prices(ModelSettings(name="claude-haiku-4-5"), False).of(usage) == pytest.approx(1.5)
    assert Prices(ModelSettings(name="my-own"), True).of(usage) == 0
    assert Prices(ModelSettings(name="my-own", input_usd_per_mtok=2, output_usd_per_mtok=10), False).of(usage) == 3
    with pytest.raises(UserError, match="No price is known"):
        Prices(ModelSettings(name="my-own"), False)
