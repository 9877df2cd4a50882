"""The few estimates that every plant publishes as Supervisor tags. One with no counterpart in a plant is left out."""

from supervisor.perception.perception import Perception
from twin.description.expressions import fields_in

_RESIDUALS = {"Mass": "mass", "Energy": "energy", "Jacket": "jacket"}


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
    if name := next((name for name in sheet.heat_transfer_fields if name in model.index), None):
        values["HeatTransfer"] = 100 + point[model.index[name]]
    if cooling := next((valve for valve in sheet.coolant_valves if valve in model.part.valves), None):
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
