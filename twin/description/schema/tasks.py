"""The keys of a plant file's `tasks` and `coordination`."""

from twin.description.schema.sections import Keys, Names, Range, Text, Value


class Constraint(Keys):
    above: Value | None = None
    below: Value | None = None
    breach: Text | None = None
    """What breaking it would mean, in words."""


class Controlled(Keys):
    tolerance: Value | None = None
    """The error that halves the reward."""
    trim: Value | None = None
    """How far from its target a trim may put the setpoint."""
    targets: Range | None = None
    """What an episode's target is drawn from, about the design value."""


class Earnings(Keys):
    product: str
    """A total under Truth."""
    cost: str
    """Another total under Truth."""
    price: Value
    """The share of the design point's earnings that its cost takes."""


class Task(Keys):
    """A Gymnasium environment. What is left out is derived from the supervisor's setpoints."""

    combines: Names = []
    """Earlier tasks whose loops, outputs, signals and upsets it takes over."""
    step: Value | None = None
    worker_step: Value | None = None
    """How often a trained worker acts on the live plant. A task without it has no worker."""
    episode: Value | None = None
    controls: dict[str, Controlled] = {}
    """The loops that get a target."""
    outputs: Names = []
    """The loops whose outputs a policy may take over."""
    signals: dict[str, Value] = {}
    """Further tags to observe, each with a large departure from its design value."""
    upsets: dict[str, Range] = {}
    """Disturbances to train against, with their sizes."""
    earnings: Earnings | None = None
    """A reward for product less cost, in place of one for holding the targets."""


class Fitted(Keys):
    shown_by: str
    """The tag that tells how large the disturbance is."""
    once_settled: Names = []
    """The tasks whose loops must have been on target for a while."""


class Coordination(Keys):
    """What `exotherm coordinate` trades off."""

    product: str
    """The tag of the on-specification product, in mol/min."""
    specific_heat: str
    """The tag of the heat that each mole of it takes, in kJ/mol."""
    purity: str
    """The loop of its purity, in %. Its specification is the supervisor's constraint on that PV."""
    true_purity: str
    """The same under Truth, for scoring."""
    scored_by: str
    """The task whose earnings have the totals of product, in mol, and heat, in MJ."""
    reserves: dict[str, Constraint] = {}
    """Limits that its targets keep within, at steady state."""
    fit: dict[str, Fitted] = {}
    """Disturbances that it estimates from the plant's steady readings."""
