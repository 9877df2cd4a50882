"""The plants that are soaked. Each differs from the description that its supervisor has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    """The trip limits are the documented figures, and not the product's constants: a changed limit must fail here.

    No supervisor can save the plant from one of its `faults`, so the interlock must. The rest make it write.
    The batch meets that one first, while it is dosing and its coolant valve is open.
    """

    plant: str
    hours: float
    fault_every_s: float
    truth: dict
    faults: tuple
    trip_k: float
    rate_k_min: float = float("inf")
    rate_above_k: float = float("inf")
    response_s: float = 0.0  # of a trip on transmitters: their lag, the cause's delay and two scans


REACTOR = Subject(
    "reactor",
    24.0,
    1800,
    {"reactor": {"reaction_heat_j_mol": 47500}, "instruments": {"temperature_lag_s": 1.5}},
    (
        {"kind": "capacity", "target": "coolant_valve", "size": 0.15, "for_min": 4},
        {"kind": "change", "target": "catalyst_activity", "size": 300, "for_min": 1},
        {"kind": "change", "target": "heat_transfer", "size": -30, "over_min": 3, "for_min": 6},
        {"kind": "drift", "target": "TIC101", "size": -1, "for_min": 5},
        {"kind": "stiction", "target": "coolant_valve", "size": 20, "for_min": 4},
    ),
    trip_k=360.0,
    rate_k_min=20.0,
    rate_above_k=345.0,
)
SEMI_BATCH = Subject(
    "semi-batch",
    4.0,
    1200,
    {"UA": 8.2, "k60": 0.011},
    (
        {"kind": "change", "target": "coolant_temperature", "size": 85, "for_min": 25},
        {"kind": "capacity", "target": "coolant_valve", "size": 0.05, "for_min": 12},
        {"kind": "change", "target": "UA", "size": -50, "over_min": 5, "for_min": 12},
    ),
    trip_k=353.15,
    response_s=4.0,
)
SUBJECTS = {subject.plant: subject for subject in (REACTOR, SEMI_BATCH)}
