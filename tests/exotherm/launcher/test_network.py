"""`up --host 0.0.0.0` on a computer of its own: a namespace with another name, and an address besides loopback."""

import json
import subprocess
import sys

import pytest

from tests.programs import require_program
from twin.config.certificates import Certificates, names_host, read_certificate, thumbprint

NETWORK = "ip link set lo up && ip addr add 192.0.2.2/32 dev lo"
IN_A_NAMESPACE = """
import json, socket, ssl, subprocess, sys, urllib.request

socket.sethostname("Jürgen-PC")
EXOTHERM = [sys.executable, "-m", "exotherm"]
up = subprocess.Popen(
    [*EXOTHERM, "up", "--host", "0.0.0.0", "--state-dir", "plant", "--speed", "0", "--no-supervisor"],
    stdout=subprocess.PIPE, text=True,
)
try:
    printed = ""
    while "Logins" not in printed and (line := up.stdout.readline()):
        printed += line
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="plant/console/pki/own/console.crt")),
    )
    page = urllib.request.Request("https://192.0.2.2:8080", headers={"Host": "xn--jrgen-pc-65a:8080"})
    print(json.dumps([printed, browser.open(page).status]))
finally:
    up.terminate()
    up.wait()
"""


def test_up_prints_its_real_address_and_both_certificates_name_it(tmp_path):
    require_program("unshare")
    if subprocess.run(["unshare", "-rnu", "sh", "-c", NETWORK], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    command = ["unshare", "-rnu", "sh", "-c", f'{NETWORK} && exec "$@"', "sh", sys.executable, "-c", IN_A_NAMESPACE]
    printed, status = json.loads(subprocess.check_output(command, cwd=tmp_path))
    certificate = read_certificate(Certificates(tmp_path / "plant").path("twin"))
    assert "opc.tcp://192.0.2.2:4840  https://192.0.2.2:8080" in printed
    assert thumbprint(certificate) in printed
    assert "does not name" not in printed
    assert names_host(certificate, "192.0.2.2")
    assert status == 200
