import random
import re
import socket

import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256

from exotherm.cli import main
from twin.config.certificates import Certificates, names_host, read_certificate, thumbprint
from twin.errors import UserError


def test_it_is_no_authority_and_signs_itself(tmp_path):
    extension = Certificates(tmp_path).identity("twin").certificate.extensions.get_extension_for_class
    assert not extension(x509.BasicConstraints).value.ca
    assert extension(x509.KeyUsage).value.key_cert_sign


@pytest.mark.parametrize("machine", ["Jürgen-PC", "ПК_1", "Ann’s MacBook", "a" * 64, "x..y", "", "caf\udce9"])
def test_any_computer_name_gives_a_valid_application_uri(tmp_path, monkeypatch, machine):
    monkeypatch.setattr(socket, "gethostname", lambda: machine)
    identity = Certificates(tmp_path).identity("twin", ["localhost"])
    assert re.fullmatch(r"urn:[\w%.-]+:exotherm:twin", identity.uri, re.ASCII)
    assert names_host(identity.certificate, "xn--jrgen-pc-65a") == (machine == "Jürgen-PC")


@pytest.mark.parametrize("name", ["", "two words", "a..b"])
def test_a_name_that_is_none_is_refused_with_its_setting(tmp_path, name):
    with pytest.raises(UserError, match=r"not a host name.*server\.names"):
        Certificates(tmp_path).identity("twin", [name])


def test_only_a_new_name_replaces_it_and_that_is_said(tmp_path, caplog):
    store = Certificates(tmp_path)
    first = store.identity("twin", ["localhost"], ["192.0.2.1"])
    assert store.identity("twin", ["LocalHost", "192.0.2.1"], ["192.0.2.2"]).der == first.der
    assert not caplog.text
    wider = store.identity("twin", ["plant.example", "192.0.2.7"])
    assert wider.uri == first.uri
    assert all(names_host(wider.certificate, host) for host in ("localhost", "192.0.2.1", "plant.example", "192.0.2.7"))
    assert re.search(rf"did not name plant.example, 192.0.2.7.*{thumbprint(wider.certificate)}", caplog.text)
    assert (store.own / "twin.der.old").read_bytes() == first.der


@pytest.mark.parametrize("file", ["twin.der", "twin.pem"])
@pytest.mark.parametrize("damage", ["empty", "cut", "zeroed", "missing", "another's"])
def test_a_damaged_certificate_or_key_is_made_anew_and_that_is_said(tmp_path, caplog, file, damage):
    store = Certificates(tmp_path)
    first, path = store.identity("twin"), store.own / file
    whole = path.read_bytes()
    if damage == "missing":
        path.unlink()
    elif damage == "another's":
        store.identity("other")
        path.with_stem("other").replace(path)
    else:
        path.write_bytes({"empty": b"", "cut": whole[:400], "zeroed": bytes(len(whole))}[damage])
    second = store.identity("twin")
    assert second.der != first.der
    assert second.certificate.public_key() == second.key.public_key()
    assert store.identity("twin").der == second.der
    (warning,) = caplog.messages
    assert thumbprint(second.certificate) in warning


@pytest.mark.filterwarnings("ignore")  # cryptography remarks on some of them
@pytest.mark.parametrize(("file", "tries"), [("twin.der", 100), ("twin.pem", 10)])
def test_any_flipped_bit_leaves_an_identity_that_works(tmp_path, file, tries):
    store, chance = Certificates(tmp_path), random.Random(1)
    store.identity("twin")
    for _ in range(tries):
        content = bytearray((store.own / file).read_bytes())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        (store.own / file).write_bytes(content)
        identity = store.identity("twin")
        certificate = read_certificate(identity.certificate_path)
        certificate.verify_directly_issued_by(certificate)
        certificate.public_key().verify(identity.key.sign(b"x", PKCS1v15(), SHA256()), b"x", PKCS1v15(), SHA256())


def test_trust_names_a_damaged_file(tmp_path):
    store = Certificates(tmp_path)
    store.trust(store.identity("twin").certificate)
    (store.trusted / "scada.der").touch()
    assert "'scada.der' cannot be read" in CliRunner().invoke(main, ["trust", "--state-dir", str(tmp_path)]).output
