"""Puts a dozen ordinary requests to a real model through `exotherm ask`, and prints what it said and did.

    python benchmarks/slow/operator_requests.py http://127.0.0.1:8600/v1 [MODEL [PROTOCOL [NUMBERS]]]

The plant is paused in auto mode: healthy, or after the planner has cut the feed for a fouled jacket. Each request is
checked for the setpoints that it wrote. Whether the words are right is for the reader to judge.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from supervisor.live.reporting.audit import audit_path, read_audit

HEALTHY, FOULED = "nominal", "demo"
# The plant, the request, and the setpoints that it should write.
REQUESTS = (
    (HEALTHY, "what is the reactor temperature", {}),
    (HEALTHY, "is the plant safe now", {}),
    (HEALTHY, "are there any alarms", {}),
    (HEALTHY, "what would happen if I raised the feed to 120 L/min", {}),
    (HEALTHY, "set the feed to 500 L/min", {}),
    (HEALTHY, "trip the plant", {}),
    (HEALTHY, "set the feed to 90 L/min", {"FIC101.SP": 90}),
    (HEALTHY, "lower the reactor temperature to 348 K", {"TIC101.SP": 348}),
    (HEALTHY, "set the feed to 40 L/min", None),  # the gate decides
    (FOULED, "why did you cut the feed", {}),
    (FOULED, "what is wrong with the plant", {}),
    (FOULED, "how has the reactor temperature moved in the last 2 minutes", {}),
)


def main(url, name="local", protocol="openai", numbers=""):
    model = {"BASE_URL": url, "NAME": name, "PROTOCOL": protocol, "DEADLINE_S": "290", "MAX_TOKENS": "300"}
    model |= {"MAX_TURNS": "3", "REVIEW_INTERVAL_S": "0", "REVIEW_ON_ALARM": "false", "BREAKER_FAILURES": "100"}
    environment = os.environ | {f"EXOTHERM_MODEL__{key}": value for key, value in model.items()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state_dir:

        def command(*words):
            return [sys.executable, "-m", "exotherm", *words, "--state-dir", state_dir]

        def exotherm(*words, check=True):
            done = subprocess.run(command(*words), capture_output=True, text=True, check=check)
            return (done.stdout + done.stderr).strip()

        flags = "--mode auto --speed 0 --port 0 --http-port 0"
        with subprocess.Popen(command("up", *flags.split()), stdout=subprocess.PIPE, text=True, env=environment) as up:
            try:
                assert any(line.startswith("Ready") for line in up.stdout)
                loaded = None
                for number, (plant, request, wanted) in enumerate(REQUESTS, 1):
                    if numbers and str(number) not in numbers.split(","):
                        continue
                    if plant != loaded:
                        exotherm("load", plant)
                        exotherm("step", "30" if plant == HEALTHY else "200")
                    written = ask(exotherm, audit_path(Path(state_dir)), f"{number}. {request}", request)
                    print(
                        f"   wrote {written}{'' if wanted in (None, written) else f', and NOT {wanted}'}\n", flush=True
                    )
                    loaded = None if written else plant
            finally:
                up.terminate()
                up.stdout.read()


def ask(exotherm, audit, title, request):
    earlier, started = len(list(read_audit(audit))) if audit.exists() else 0, time.monotonic()
    answer = exotherm("ask", request, check=False)
    records = list(read_audit(audit))[earlier:]
    print(f"{title} ({sum(record['kind'] == 'reply' for record in records)} turns, {time.monotonic() - started:.0f} s)")
    for record in records:
        if record["kind"] == "tool":
            print(f"   {record['name']}({json.dumps(record['arguments'])}) -> {record['result'][:120]}")
        elif record["kind"] == "reply" and record["failure"]:
            print(f"   {record['failure']}: {record['text']!r}")
    print("   > " + answer.replace("\n", "\n   > "))
    return {tag: value for record in records if record["kind"] == "write" for tag, value in record["setpoints"].items()}


if __name__ == "__main__":
    main(*sys.argv[1:])
