"""What a user does from outside the containers. The Compose test runs it inside their network namespace."""

import json
import sys
import time
from base64 import b64encode
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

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
    """Run each query until it is answered, and a SELECT until it has rows."""
    deadline = time.monotonic() + 90
    for query in queries:
        headers = {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}
        request = Request("http://influxdb:8086/query", urlencode({"db": "exotherm", "q": query}).encode(), headers)
        while True:
            try:
                answer = build_opener(ProxyHandler({})).open(request).read().decode()
                if "error" not in answer and ("series" in answer or not query.startswith("SELECT")):
                    break
            except OSError as error:
                answer = str(error)
            assert time.monotonic() < deadline, answer
            time.sleep(0.2)


if __name__ == "__main__":
    {"console": console, "influx": influx}[sys.argv[1]](*sys.argv[2:])
