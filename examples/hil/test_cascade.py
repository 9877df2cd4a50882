"""What any controller of this reactor must do. Run: pytest examples/hil --route modbus"""

import pytest


def test_it_takes_over_without_a_bump(plant):
    before = plant.read("FI102.PV")
    plant.step(2)
    assert plant.read("Controller.Active")
    assert plant.read("FI102.PV") == pytest.approx(before, abs=6)


def test_it_follows_a_setpoint_change(plant):
    plant.write("TIC101.SP", 349)
    plant.step(60)
    assert plant.read("Truth.T") == pytest.approx(349, abs=0.5)
    assert plant.read("Truth.Peak") < 350.5


def test_it_rides_out_warmer_coolant(plant):
    plant.inject("change", "coolant_temperature", +3)
    plant.step(40)
    assert not plant.read("SIS.Tripped")
    assert abs(plant.trend("Truth.T").values - 350).max() < 1


def test_it_goes_safe_when_it_loses_the_temperature(plant):
    plant.inject("fail", "TIC101")
    plant.wait_for(lambda tags: tags["FIC101.PV"] < 5 and tags["FI102.PV"] > 190, within_s=10)
    assert "TIC101.BAD" in plant.alarms()


def test_the_interlock_trips_when_the_controller_is_lied_to(plant):
    plant.force("TIC101.PV", 345)
    plant.wait_for("SIS.Tripped", within_s=120)
    assert not plant.read("Controller.Active")
    assert (plant.read("TIC102.OP"), plant.read("FIC101.OP")) == (100, 0)
