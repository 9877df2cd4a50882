"""What the supervisor publishes about itself. It alone writes these, and the twin only keeps them."""

from twin.tags.alarms import Priority, on_flag
from twin.tags.declarations import Kind, Tag, Unit, User

_OWNER = frozenset({User.SUPERVISOR})


def _text(name: str, description: str) -> Tag:
    return Tag(f"Supervisor.{name}", description, kind=Kind.TEXT, writers=_OWNER)


def _flag(name: str, description: str) -> Tag:
    return Tag(f"Supervisor.{name}", description, kind=Kind.FLAG, writers=_OWNER)


def _number(name: str, description: str, unit: str = "", low: float = -1e9, high: float = 1e9) -> Tag:
    return Tag(f"Supervisor.{name}", description, unit=unit, low=low, high=high, writers=_OWNER)


def outlasts_a_run(tag: Tag) -> bool:
    """Whether it tells of the supervisor's process, rather than of the plant that it watches."""
    return tag.name == "Supervisor.Status" or tag.name.startswith("Supervisor.Model")


def supervisor_unit() -> Unit:
    tags = (
        _text("Status", "What the supervisor is doing, and why"),
        _text("Diagnosis", "The likeliest faults, with probability, size and evidence"),
        _number("Trust", "How far it trusts its model of the plant", "%", 0, 100),
        _text("TrustReason", "Why, and how the plant has been found to differ from its description"),
        _text("Proposal", "The setpoints that it wants and has not written, as JSON; empty if none"),
        _text("Action", "What it last advised, proposed or wrote, and why"),
        _text("Verdict", "The gate's last verdict on a change of setpoints"),
        _text("Forecast", "The predicted temperature bands, if the setpoints hold and under the proposal, as JSON"),
        _number("TripRisk", "Chance of a trip within the horizon if the setpoints hold", "%", 0, 100),
        _number("Temperature", "Estimated true reactor temperature", "K", 0, 1000),
        _number("Concentration", "Estimated concentration of the analysed or first species", "mol/L", -1000, 1000),
        _number("HeatTransfer", "Estimated heat transfer, against design", "%", -1000, 1000),
        _number("CoolantCapacity", "Estimated coolant supply, against design", "%", -1000, 1000),
        _number("SensorOffset", "Estimated error of the reactor's thermometer", "K", -1000, 1000),
        _number("T2", "Hotelling's T² over its alarm limit", low=0),
        _number("SPE", "Squared prediction error over its alarm limit", low=0),
        _number("MassResidual", "Mass balance residual, in standard deviations"),
        _number("EnergyResidual", "Reactor energy balance residual, in standard deviations"),
        _number("JacketResidual", "Jacket energy balance residual, in standard deviations"),
        _number("ValveResidual", "Coolant valve command against flow, in standard deviations"),
        _text("Review", "The language model's last review, as JSON: status, analysis, recommendations"),
        _text("Shutdown", "Who recommends a shutdown, and why; empty if nobody does"),
        _flag("ShutdownAdvised", "A model or an agent recommends a shutdown"),
        _flag("Blocked", "The plant is in danger, and an operator or a client keeps the supervisor from acting"),
        _number("ModelCalls", "Calls to the language model since the supervisor started", low=0),
        _number("ModelCacheHits", "Reviews that needed no call, as nothing had changed", low=0),
        _number("ModelPromptCache", "Share of the model's input that its prompt cache served", "%", 0, 100),
        _number("ModelFallbacks", "Times that the model failed and the planner went on alone", low=0),
        _number("ModelLatency", "Duration of the last call to the model", "s", low=0),
        _number("ModelSpend", "Spent on the model this month", "USD", low=0),
        _number("ModelBudgetUsed", "Share of the model's monthly budget that is spent", "%", 0, 100),
        _flag("ModelBudgetLow", "80 % of the model's monthly budget is spent"),
    )
    alarms = (
        on_flag(
            "Supervisor.OVERRULED",
            "Supervisor.Blocked",
            "The plant is in danger and the supervisor is being overruled. Read Supervisor.Status, then let it act "
            "or act yourself.",
            Priority.URGENT,
        ),
        on_flag(
            "Supervisor.STOP",
            "Supervisor.ShutdownAdvised",
            "A model or an agent recommends a shutdown. Read Supervisor.Shutdown, and trip the plant if you agree.",
            Priority.HIGH,
        ),
        on_flag(
            "Supervisor.BUDGET",
            "Supervisor.ModelBudgetLow",
            "80 % of the language model's monthly budget is spent. Raise it, or the planner will soon run alone.",
            Priority.LOW,
        ),
    )
    return Unit("Supervision", "What the supervisor thinks and wants", {}, tags, alarms=alarms)
