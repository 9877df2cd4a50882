"""The few estimates that every plant publishes as Supervisor tags. One with no counterpart in a plant is left out."""

from functools import lru_cache

from supervisor.perception.followed import followed
from supervisor.perception.perception import Perception
from twin.description.expressions import fields_in
from twin.description.plant import Plant

_RESIDUALS = {"Mass": "mass", "Energy": "energy", "Jacket": "jacket"}


@lru_cache(maxsize=32)
def _heat_transfer(plant: Plant) -> str | None:
    """The field of the first disturbance that scales a tank's cooling."""
    part, variables = followed(plant), plant.flowsheet.variables
    cooling = fields_in(*(value for name, (value, _) in variables.items() if name.endswith(".cooling")))
    scaling = (f"{each.field}.value" for each in part.disturbances if each.unit == "%" and each.name != "agitator")
    return next((name for name in scaling if name in cooling), None)


def summary(perception: Perception) -> dict[str, float]:
    """By each tag's item."""
    estimator, detection = perception.estimator, perception.detection
    model, point, sheet = estimator.model, estimator.point.tolist(), estimator.plant.flowsheet
    values, residuals = (
        {"Temperature": estimator["temperature"], "Trust": round(100 * perception.confidence.level)},
        dict(_RESIDUALS),
    )
    species = [
        x for x in model.part.states if x.unit == "mol/L" and ".unmixed." not in x.name and x.name in sheet.variables
    ]
    analysed = [state for state in species if any(state.field in reads for reads in model.reads)]
    for state in (analysed or species)[:1]:
        values["Concentration"] = estimator[state.name]
    if name := _heat_transfer(estimator.plant):
        values["HeatTransfer"] = 100 + point[model.index[name]]
    if cooling := next((valve for valve in model.part.valves if valve.on_trip == "open"), None):
        values["CoolantCapacity"], residuals["Valve"] = (
            100 * point[model.index[f"{cooling.field}.capacity"]],
            cooling.name,
        )
    for place, each in enumerate(model.part.instruments):
        if fields_in(each.measures) == fields_in(sheet.temperature):
            values.setdefault("SensorOffset", float(estimator.expected.offsets[place]) * each.measure.scale)
    if detection:
        values |= {"T2": detection.t2, "SPE": detection.spe}
        values |= {
            f"{tag}Residual": detection.residuals[name]
            for tag, name in residuals.items()
            if name in detection.residuals
        }
    return values
