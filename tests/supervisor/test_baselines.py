import pytest

from exotherm.offline.policies import make_policy
from exotherm.offline.runner import run
from twin.config.scenario import load_scenario
from twin.config.settings import bundled_plant
from twin.simulation.simulation import Simulation
from twin.tags.declarations import SupervisorMode


@pytest.mark.parametrize(("name", "feed"), [("fouling-mild", 95), ("fouling-severe", 55)])
def test_the_rule_table_keeps_a_faults_severity_once_its_ramp_has_ended(name, feed):
    plant = bundled_plant()
    scenario = load_scenario(name, plant.table).model_copy(update={"duration_min": 24})
    simulation = Simulation(plant, scenario, SupervisorMode.AUTO)
    run(simulation, make_policy("rule-table", simulation))
    assert (simulation.read("FIC101.SP"), simulation.read("SIS.Tripped")) == (feed, False)
