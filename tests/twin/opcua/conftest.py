import pytest

from tests.live import plant_in_thread
from twin.client import PlantClient
from twin.tags.declarations import User


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("plant")) as plant:
        yield plant


@pytest.fixture
async def instructor(shared):
    """The shared plant, paused at its design point."""
    async with PlantClient(shared.settings, User.INSTRUCTOR) as client:
        await client.write_many({"Sim.Speed": 0, "Supervisor.Mode": 0})
        await client.call("Sim.Load", "seed: 1")
        yield client
