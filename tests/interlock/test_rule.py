import math

from hypothesis import given
from hypothesis import strategies as st

from interlock.rule import NO_DEMAND, trip_demand
from tests.simulated import HIGH_RATE, HIGH_TEMPERATURE, PLANT

KELVIN = st.floats(300, 400)


def demand(now_k, second_ago_k):
    return trip_demand(PLANT.flowsheet.trips, [now_k], [second_ago_k])


@given(KELVIN, KELVIN, st.floats(0, 50), st.floats(0, 50))
def test_being_hotter_or_rising_faster_never_withdraws_a_demand(now_k, second_ago_k, hotter_k, faster_k):
    assert not demand(now_k, second_ago_k) or demand(now_k + hotter_k, second_ago_k - faster_k)


def test_the_limits_are_the_documented_ones_and_what_is_no_number_trips():
    assert [demand(360, 360), demand(math.nan, 350)] == [HIGH_TEMPERATURE, HIGH_TEMPERATURE + HIGH_RATE]
    assert [demand(350.34, 350), demand(350, math.nan)] == [HIGH_RATE] * 2
    assert [demand(359.99, 359.99), demand(350.33, 350), demand(345, 340)] == [NO_DEMAND] * 3
