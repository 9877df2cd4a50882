"""What a user does from outside the containers. The Compose test runs it inside their network namespace."""

import json
import os
import sys
import time
from base64 import b64encode
from pathlib import Path
from string import Template
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import yaml
from websockets.sync.client import connect


def console(ticket=None):
    """Log in through the published port, trip the plant, and print what the console answered."""
    with connect("ws://10.0.0.2:8080/live", origin="http://10.0.0.2:8080", proxy=None) as socket:
        socket.send(json.dumps({"ticket": ticket}))
        message = json.loads(socket.recv(60))
        print(message["type"], message.get("user"))
        if message["type"] == "welcome":
            socket.send(json.dumps({"id": 1, "request": "call", "arguments": {"method": "SIS.Trip", "arguments": []}}))
            while (message := json.loads(socket.recv(60)))["type"] != "reply":
                pass
            print(message.get("error", "done"))


def influx(login, *queries):
    headers = {"Authorization": basic(login)}
    ask(
        Request("http://influxdb:8086/query", urlencode({"db": "exotherm", "q": query}).encode(), headers)
        for query in queries
    )


def grafana(provisioning, *queries):
    """Send what Grafana would, given this data source file and this process's variables."""
    (source,) = yaml.safe_load(Template(Path(provisioning).read_text()).substitute(os.environ))["datasources"]
    options, secrets, headers = source["jsonData"], source.get("secureJsonData", {}), {}
    if source.get("basicAuth"):
        headers["Authorization"] = basic(f"{source['basicAuthUser']}:{secrets['basicAuthPassword']}")
    if "httpHeaderName1" in options:
        headers[options["httpHeaderName1"]] = secrets["httpHeaderValue1"]
    url = f"{source['url']}/query?{urlencode({'db': options['dbName'], 'epoch': 'ms'})}"
    ask(Request(url, urlencode({"q": query}).encode(), headers, method=options["httpMode"]) for query in queries)


def basic(login):
    return f"Basic {b64encode(login.encode()).decode()}"


def ask(requests):
    """Send each until it is answered, and a SELECT until it has rows."""
    deadline = time.monotonic() + 90
    for request in requests:
        while True:
            try:
                answer = build_opener(ProxyHandler({})).open(request).read().decode()
                if "error" not in answer and ("series" in answer or b"q=SELECT" not in request.data):
                    break
            except OSError as error:
                answer = str(error)
            assert time.monotonic() < deadline, answer
            time.sleep(0.2)


if __name__ == "__main__":
    {"console": console, "influx": influx, "grafana": grafana}[sys.argv[1]](*sys.argv[2:])
