"""What release 0.1.0 did and stored. The files beside this one were made by that release, at commit fe3e815."""

import csv
import gzip
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from exotherm.offline.protected import advance
from exotherm.offline.runner import run
from supervisor.live.reporting.audit import audit_path, read_audit
from tests.live import running_plant
from twin.config.scenario import load_scenario
from twin.config.settings import bundled_plant
from twin.errors import UserError
from twin.live.saved import from_text
from twin.simulation.migration import released_digest
from twin.simulation.simulation import Simulation

HERE = Path(__file__).parent
RUNS, SNAPSHOTS = (
    json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes())) for name in ("runs", "snapshots")
)


@pytest.mark.parametrize("then", RUNS, ids=lambda then: f"{then['scenario']}-{then['seed']}")
def test_the_reactor_runs_as_it_did_and_trips_at_the_same_scan(then):
    plant = bundled_plant()
    now = run(Simulation(plant, load_scenario(then["scenario"], plant.table).with_seed(then["seed"])), None)
    assert now.column("Truth.T")[::10] == pytest.approx(then["Truth.T"], abs=0.001)
    assert [now.summary()[key] for key in ("trip_time_s", "first_out")] == [then["trip_time_s"], then["first_out"]]
    assert now.summary()["production_mol"] == pytest.approx(then["production_mol"], abs=0.01)


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_a_snapshot_goes_on_as_it_would_have(name):
    """The instruments after the reactor now draw other noise, so only their true values are compared."""
    plant, then = bundled_plant(name), SNAPSHOTS[name]
    simulation, _ = from_text(then["snapshot"], plant)
    advance(simulation, 60)
    for tag, value in then["a minute later"].items():
        if tag in bundled_plant().table.tags:
            assert simulation.read(tag) == pytest.approx(value, abs=1e-5), tag
        elif tag.startswith("Truth.") and tag != "Truth.OnSpec":
            assert simulation.read(tag) == pytest.approx(value, rel=0.01), tag


@pytest.mark.parametrize("changes", [{"valves": {"lag_s": 2}}, {"jacket": {"film_share": 0.1}}])
def test_a_snapshot_still_belongs_to_its_own_parameters_alone(changes):
    assert released_digest(bundled_plant()) == SNAPSHOTS["reactor"]["digest"]
    with pytest.raises(UserError, match="other parameters"):
        from_text(SNAPSHOTS["reactor"]["snapshot"], bundled_plant(**changes))


async def test_a_state_folder_resumes_with_its_history_and_its_audit_log(tmp_path):
    with zipfile.ZipFile(HERE / "state-folder.zip") as packed:
        packed.extractall(tmp_path)
    shown = json.loads((tmp_path / "tags.json").read_text())
    exported = list(csv.DictReader((tmp_path / "history.csv").read_text(encoding="utf-8-sig").splitlines()))
    async with running_plant(tmp_path) as plant:
        instructor = await plant.client()
        scanned = [name for name in shown if instructor.table.tags[name].field]
        resumed = {name: reading.value for name, reading in (await instructor.read(scanned)).items()}
        assert resumed == pytest.approx({name: shown[name] for name in scanned})
        assert (resumed["Sim.Time"], resumed["TIC101.KC"], resumed["SIS.Tripped"]) == (120, 6.5, False)
        assert await instructor.value("Truth.Faults") == shown["Truth.Faults"] != ""
        span = datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
        kept = {reading.value for reading in await instructor.history("TIC101.PV", *span)}
        assert {float(row["TIC101.PV"]) for row in exported} <= kept
        await instructor.step(1)
    assert len(list(read_audit(audit_path(tmp_path)))) == len(audit_path(tmp_path).read_text().splitlines()) > 0
