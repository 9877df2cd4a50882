from supervisor.live.reporting.wording import shortfall
from twin.config.settings import bundled_plant


def test_a_plant_at_its_setpoints_can_still_fall_short():
    train = bundled_plant("train")
    for changes, words in [
        ({}, ""),
        ({"AIC301.PV": 97.96}, "the distillate purity is 97.96 %, below its limit of 98"),
        ({"FIC101.PV": 0}, "the feed flow is 0 L/min, and its setpoint 100"),
        ({"FIC101.MODE": 0}, "it cannot move FIC101, which the operator has in manual"),
        ({"Startup.Active": 1}, "the plant is starting up"),
    ]:
        assert shortfall(train, train.design | changes) == words
