"""Compiles the kernels before the tests. On a new machine, the first tests could otherwise miss their deadlines."""

from supervisor.core import Supervisor
from tests.offline import PLANT, detector, run, simulation

if __name__ == "__main__":
    run(simulation("demo"), Supervisor(PLANT, detector()))
