"""A factory acceptance test of the semi-batch reactor's safety PLC. Run: pytest examples/fat"""

import pytest

pytestmark = pytest.mark.plant(safety_system="outside")


def test_the_matrix(plant, matrix_check):
    plant.prove(matrix_check)


@pytest.mark.plant(start="empty")
def test_a_batch_starts_from_an_empty_vessel_and_the_emergency_stop_holds_it(plant):
    plant.call("Sequence.Start", "Batch")
    plant.wait_for("XV102.ZSO", within_s=10)
    plant.write("HS100.CMD", "pressed")
    plant.wait_for("XV102.ZSC", within_s=10)
    assert plant.read("Batch.HeldBy") == 2  # by a trip


def test_it_stops_the_dosing_well_within_the_time_that_the_process_allows(plant):
    plant.inject("capacity", "coolant_valve", 0)
    plant.inject("broken_wire", "TT104A")
    plant.wait_for("SIS.Tripped", within_s=1800, every_s=5)
    plant.step(20)
    response = plant.response("high temperature")
    assert response.acted_s < 10
    assert response.acted_s < response.allowed_s / 2
