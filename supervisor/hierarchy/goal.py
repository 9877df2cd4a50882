"""What an operator may ask of the train, whether as flags or through a model."""

from pydantic import Field

from supervisor.llm.tools import Arguments


class TrainGoal(Arguments):
    """Give the goal. Shares are of this plant at its design setpoints, at steady state."""

    save_energy_percent: float | None = Field(
        None, ge=0, le=100, description="Less bought heat per mol of on-spec product; 100 for as much as can be had"
    )
    production_percent: float = Field(
        99.0, gt=0, le=1000, description="The least on-spec production. 99 to hold it, 105 to raise it by 5 %"
    )
    purity_percent: float | None = Field(
        None, gt=0, le=100, description="The least purity of the product, if more than the specification is wanted"
    )
    hours: float = Field(24.0, gt=0, le=168, description="How long the targets stand, in plant time")

    def __str__(self) -> str:
        parts = (
            f"{self.save_energy_percent:g} % less heat per mol" if self.save_energy_percent is not None else "",
            f"at least {self.production_percent:g} % of design production",
            f"at least {self.purity_percent:g} % pure" if self.purity_percent else "",
        )
        return ", ".join(filter(None, parts))
