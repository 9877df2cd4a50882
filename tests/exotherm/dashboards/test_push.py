"""`exotherm grafana push`, through the real grafana-client, against a stand-in for Grafana's HTTP API.

That library replaces urllib3 where it is installed, so it lives in a folder of its own that only the command sees.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from exotherm.dashboards.files import DATASOURCE_UID, GRAFANA
from tests.programs import missing

LIBRARY = Path(sys.prefix) / "grafana-client"
INFLUX = {"EXOTHERM_HISTORY__INFLUX__URL": "http://127.0.0.1:8086", "EXOTHERM_HISTORY__INFLUX__TOKEN": "abc=="}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(lambda name: (200, list(self.server.stored[name].values())))

    def do_POST(self):
        self.answer(self.store)

    def store(self, name):
        body, stored = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.stored
        item = body.get("dashboard", body)
        if item["uid"] in stored[name] and not body.get("overwrite"):
            return 409, {"message": "already exists"}
        if "dashboard" in body and body["folderUid"] not in stored["folders"]:
            return 400, {"message": "folder not found"}
        stored[name][item["uid"]] = item
        return 200, {"uid": item["uid"], "url": f"/sub/d/{item['uid']}"}

    def answer(self, act):
        name = self.path.removeprefix("/sub/api/")
        status, body = (401, {"message": "Unauthorized"})
        if self.headers["Authorization"] == "Bearer right":
            status, body = act(name) if name in self.server.stored else (404, {"message": "Not found"})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def grafana():
    if not LIBRARY.is_dir():
        missing("grafana-client")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.stored = {"datasources": {}, "folders": {}, "dashboards/db": {}}
        server.url = f"http://127.0.0.1:{server.server_port}/sub"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def push(folder, url, *options, **variables):
    environment = os.environ | {"PYTHONPATH": str(LIBRARY), "GRAFANA_TOKEN": "right", "NO_PROXY": "*"} | variables
    command = [sys.executable, "-m", "exotherm", "grafana", "push", "--url", url, *options]
    result = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=False)
    assert "Traceback" not in result.stderr
    return result.returncode, result.stdout + result.stderr


def test_it_installs_the_data_source_and_every_dashboard_and_can_be_run_again(grafana, tmp_path):
    for _ in range(2):
        code, output = push(tmp_path, grafana.url, **INFLUX)
        assert (code, f"Safety: {grafana.url}/d/exotherm-safety" in output) == (0, True), output
    bundled = [json.loads(file.read_text()) for file in GRAFANA.glob("dashboards/*.json")]
    assert grafana.stored["dashboards/db"] == {board["uid"]: board for board in bundled}
    assert grafana.stored["datasources"][DATASOURCE_UID]["secureJsonData"] == {"httpHeaderValue1": "Token abc=="}


def test_a_version_1_login_goes_as_basic_authentication(grafana, tmp_path):
    assert push(tmp_path, grafana.url, **INFLUX | {"EXOTHERM_HISTORY__INFLUX__TOKEN": "reader:a:b"})[0] == 0
    source = grafana.stored["datasources"][DATASOURCE_UID]
    assert (source["basicAuth"], source["basicAuthUser"]) == (True, "reader")
    assert source["secureJsonData"] == {"basicAuthPassword": "a:b"}


def test_it_can_use_a_data_source_that_grafana_has(grafana, tmp_path):
    grafana.stored["datasources"]["theirs"] = {"uid": "theirs", "name": "Plant data", "type": "influxdb"}
    assert "It has: Plant data" in push(tmp_path, grafana.url)[1]
    assert push(tmp_path, grafana.url, "--datasource", "plant data")[0] == 0
    pushed = json.dumps(grafana.stored["dashboards/db"])
    assert '"uid": "theirs"' in pushed
    assert DATASOURCE_UID not in pushed


def test_each_failure_names_its_fix(grafana, tmp_path):
    assert "Set GRAFANA_TOKEN" in push(tmp_path, grafana.url, GRAFANA_TOKEN="wrong")[1]
    assert "Check --url" in push(tmp_path, grafana.url.replace("http", "https"))[1]
    assert ".[grafana]" in push(tmp_path, grafana.url, PYTHONPATH="")[1]
    assert not any(grafana.stored.values())
