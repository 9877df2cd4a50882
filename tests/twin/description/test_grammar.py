import math

import pytest

from twin.description.entries import Scope
from twin.description.expressions import number
from twin.description.grammar import Quantity, parse
from twin.description.quantities import measure
from twin.errors import UserError

SCOPE = Scope()
SCOPE.define("T", lambda: Quantity(number(300), measure("K").dimension))
SCOPE.define("10-TI-1.PV", lambda: Quantity(number(310), measure("K").dimension))


def read(text):
    return parse(text, SCOPE.names, SCOPE.__getitem__)


@pytest.mark.parametrize(
    ("texts", "value", "unit"),
    [
        (
            ["80 degC", "80 °C", "80°C", "80 C", "80 deg C", "80 ° C", "80 ℃", "176 F", "635.67 °R", "635.67 R"],
            353.15,
            "K",
        ),
        (["-10 degC", "14 degF"], 263.15, "K"),
        (["3 barg", "3 bar g", "3 bar(g)", "3 BarG", "300 kPag", "4.01325 bara", "4.01325 bar"], 401325, "Pa"),
        (["36 m3/h", "36 m³/hr", "36 m^3/h", "36 m3 h-1", "600 lpm", "36 t/h / (1000 kg/m3)"], 0.01, "m3/s"),
        (["42 gal", "1 bbl"], 0.158987295, "m3"),
        (["4.18 kJ/kg K", "4.18 kJ/kg/K", "4.18 kJ/kg.K", "4.18 KJ/(Kg·°C)", "4.18 kJ/kgK"], 4180, "J/(kg*K)"),
        (["680 W/m2K", "680 W/m²°C", "680 W m-2 K-1"], 680, "W/(m2*K)"),
        (["1 lbmol", "1 lb-mol", "1 lb mole", "0.45359237 kg-mol"], 453.59237, "mol"),
        (["2 M", "2 mol/l", "2 kmol/m3"], 2000, "mol/m3"),
        (["60 1/min", "60/min", "60 min^-1", "60 min⁻¹", "3600 / (1 h)"], 1, "1/s"),
        (["T + 10 degC", "T + 18 degF", "10-TI-1.PV", "if(T > 20 degC and not T > 1e3 K, 310 K, 0)"], 310, "K"),
        (["exp(-600 K/T)", "exp(-2^2 / 2)", "exp(-min(2, 3))"], math.exp(-2), ""),
        (["60 kJ/mol / (R * T)", "60 kJ/mol/(R*T)", "60 kJ/mol / R / T", "6e4 kJ/kmol/R/T"], 24.05447, ""),
        (["R", "1.985875 Btu/(lbmol*R)", "1.985875 Btu/lbmol/R", "1.985875 Btu/lbmol R"], 8.314463, "J/(mol*K)"),
        (["1e6 (L/mol)^2/s", "1 (m3/mol)^2 s^-1", "1e6 L^2/(mol^2*s)"], 1, "m^6/(mol^2*s)"),
        (["1 (mol/L)^0.5/s", "1 M^0.5/s"], 1000**0.5, "mol^0.5/(m^1.5*s)"),
        (["pi * (2 m)^2 / 4", "1 m2 * pi"], math.pi, "m2"),
    ],
)
def test_quantities_read_as_people_mean_them(texts, value, unit):
    for text in texts:
        given = read(text)
        assert (given.expr.constant, given.dimension) == (pytest.approx(value), measure(unit).dimension), text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("T + 1 bar", "cannot add a temperature (K) and a pressure (bar)"),
        ("exp(T)", "takes a plain number"),
        ("1,5 m3", "decimals with a point"),
        ("5 kJ/mool", "'mool' is neither a unit nor a known name"),
        ("__import__('os')", "unknown function"),
        ("T.__class__", "unknown name"),
        ("9^9^9^9", "not a finite number"),
        ("1/0", "not a finite number"),
        ("(" * 40 + "1" + ")" * 40, "limit of 30 levels"),
        ("1+" * 1000 + "1", "limit of 2000 characters"),
    ],
)
def test_a_bad_expression_names_its_cause(text, cause):
    with pytest.raises(UserError) as error:
        read(text)
    assert cause in str(error.value)
