"""The server against open62541, the C stack inside many PLCs and SCADAs, through its makers' Python package."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import missing
from twin.config.certificates import Certificates
from twin.config.secrets import known_password
from twin.tags.declarations import User

LIBRARY = Path(sys.prefix, "o6")
# In a process of its own: without a licence, o6 ends whichever one imports it after ten minutes.
CLIENT = """
import json, sys
import o6

url, certificate, key, server, uri, password = sys.argv[1:]
seen = {}
for policy, mode in (("None", 1), ("Basic256Sha256", 3), ("Aes256_Sha256_RsaPss", 3)):
    for given in (password, password + "0"):
        client = o6.Client(
            url, certificate=certificate, privateKey=key, trustList=[server], applicationUri=uri, securityMode=mode,
            securityPolicy="http://opcfoundation.org/UA/SecurityPolicy#" + policy, username="operator", password=given,
        )
        client.config.timeout = 30_000
        try:
            with client:
                client.write("ns=2;s=FIC101.SP", 90.0 + len(seen))
                outcome = float(client.objects.Plant.Reactor.FIC101.SP())
        except o6.StatusCodeError as error:
            outcome = repr(error)
        seen.setdefault(policy, []).append(outcome)
print(json.dumps(list(seen.values())))
"""


def test_it_logs_in_on_every_endpoint_and_finds_a_tag_by_its_path(shared, instructor, tmp_path):
    if not LIBRARY.is_dir():
        missing("o6")
    identity, plant = Certificates(tmp_path).identity("open62541"), Certificates(shared.settings.state_dir)
    plant.trust(identity.certificate)
    given = (shared.url, identity.certificate_path, identity.key_path, plant.path("twin"), identity.uri)
    password = known_password(shared.settings, User.OPERATOR)
    done = subprocess.run([sys.executable, "-c", CLIENT, *given, password], cwd=LIBRARY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    right, wrong = zip(*json.loads(done.stdout.splitlines()[-1]), strict=True)
    assert right == pytest.approx((90, 91, 92)), done.stderr
    assert all("BadUserAccessDenied" in outcome for outcome in wrong)
