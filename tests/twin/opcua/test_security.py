import asyncio
import os
import struct
from contextlib import AsyncExitStack, nullcontext

import pytest
from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from click.testing import CliRunner

from exotherm.cli import main
from tests.live import make_settings, running_plant
from tests.twin.opcua.raw import Raw, opened, session
from twin.client import ConnectionLost, LoginRefused, PlantClient
from twin.config.certificates import Certificates, thumbprint
from twin.config.secrets import ensure_passwords, known_password, password_path
from twin.errors import UserError
from twin.opcua import security
from twin.tags.declarations import User


def exotherm(*words):
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(("user", "password"), [("admin", "admin"), ("agent", "wrong"), ("agent", None)])
async def test_nobody_gets_in_without_their_own_password(shared, user, password, caplog):
    async with opened(shared) as client:
        await client.create_session()
        with pytest.raises(ua.uaerrors.BadSessionNotActivated):
            await Raw(client).read(["TIC101.PV"])
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            await client.activate_session(user, password)
    async with session(shared, User.AGENT) as raw:
        assert len(raw.client.uaclient.protocol.authentication_token.Identifier) == len(raw.client._server_nonce) == 32


async def test_a_recorded_login_cannot_be_played_back(shared):
    async with opened(shared) as client:
        recorded_nonce = (await client.create_session()).ServerNonce
        await client.create_session()
        client._server_nonce = recorded_nonce
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            await client.activate_session("operator", known_password(shared.settings, User.OPERATOR))


@pytest.mark.parametrize(
    ("more", "padding", "counted", "accepted"),
    [
        (b"", bytes(1), 0, True),
        (b"", bytes(40), 40, True),
        (b"", bytes(400), 0, True),
        (b"", bytes(8) + b"x", 0, False),
        (b"", bytes(8), 9, False),
        (b"\0", bytes(8), 0, False),
    ],
)
async def test_only_zeros_may_pad_a_password(shared, more, padding, counted, accepted):
    async with opened(shared) as client:
        created = await client.create_session()
        secret = known_password(shared.settings, User.CONTROLLER).encode() + more + created.ServerNonce
        plain = struct.pack("<I", len(secret) + counted) + secret + padding
        key = uacrypto.x509_from_der(created.ServerCertificate).public_key()
        sealed = b"".join(uacrypto.encrypt_rsa_oaep(key, plain[at : at + 214]) for at in range(0, len(plain), 214))
        token = ua.UserNameIdentityToken("", "controller", sealed, "http://www.w3.org/2001/04/xmlenc#rsa-oaep")
        with nullcontext() if accepted else pytest.raises(ua.uaerrors.BadUserAccessDenied):
            await Raw(client).send("ActivateSession", UserIdentityToken=token)


@pytest.mark.parametrize("policy", ["Basic256Sha256", "Aes256Sha256RsaPss"])
async def test_a_stranger_is_refused_with_the_fix_and_gets_in_once_trusted(shared, tmp_path, policy, caplog):
    identity, folder = Certificates(tmp_path).identity("stranger"), shared.settings.state_dir
    mark = thumbprint(identity.certificate)

    async def read():
        client = Client(shared.url, timeout=30)
        client.application_uri = identity.uri
        await client.set_security(
            getattr(security_policies, f"SecurityPolicy{policy}"), identity.certificate_path, identity.key_path
        )
        async with client:
            await client.open_secure_channel(renew=True)
            return await client.get_node("ns=2;s=Sim.Plant").read_value()

    with pytest.raises(ua.uaerrors.BadSecurityChecksFailed):
        await read()
    assert f"exotherm trust {mark}" in caplog.text
    assert mark in exotherm("trust", "--state-dir", folder).partition("Rejected")[2]
    exotherm("trust", mark[:8].upper(), "--state-dir", folder)
    assert await read() == shared.settings.plant.digest
    exotherm("trust", "--remove", identity.certificate_path, "--state-dir", folder)
    with pytest.raises(ua.uaerrors.BadSecurityChecksFailed):
        await read()


async def test_our_client_and_the_plant_each_need_the_others_certificate(shared, tmp_path):
    password = known_password(shared.settings, User.VIEWER)
    settings = make_settings(tmp_path, port=shared.port, passwords={"viewer": password})
    for folder in (tmp_path, shared.settings.state_dir):
        with pytest.raises(LoginRefused, match="exotherm trust") as refused:
            await PlantClient(settings, encrypt=True).__aenter__()
        exotherm("trust", str(refused.value).split()[-1], "--state-dir", folder)
    for user in (User.VIEWER, User.OPERATOR, User.AGENT):  # the machine is trusted, whoever logs in
        async with PlantClient(settings, user, password=known_password(shared.settings, user), encrypt=True) as client:
            assert await client.value("Sim.Started")


async def test_a_users_own_certificate_still_serves_and_does_not_stand_in_the_machines_way(shared, tmp_path):
    ours, plants = Certificates(tmp_path), Certificates(shared.settings.state_dir)
    ours.trust(plants.identity("twin").certificate)
    ours.identity("agent")
    settings = make_settings(tmp_path, port=shared.port)
    for user, trusted in ((User.OPERATOR, "operator"), (User.AGENT, "client")):
        plants.trust(ours.identity(trusted).certificate)
        async with PlantClient(settings, user, password=known_password(shared.settings, user), encrypt=True) as client:
            assert await client.value("Sim.Started")


async def test_endpoints_echo_the_address_that_was_asked_for(shared):
    async with opened(shared) as client:
        endpoints = (await Raw(client).send("GetEndpoints", "opc.tcp://plant.example:14840")).Endpoints
    assert {endpoint.EndpointUrl for endpoint in endpoints} == {"opc.tcp://plant.example:14840"}


def test_passwords_are_made_once_and_kept_private(tmp_path):
    settings = make_settings(tmp_path, passwords={"operator": "given"})
    passwords = ensure_passwords(settings)
    assert ensure_passwords(settings) == passwords
    assert (len(set(passwords.values())), passwords[User.OPERATOR]) == (len(User), "given")
    assert not password_path(settings, User.OPERATOR).exists()
    if os.name == "posix":
        assert password_path(settings, User.AGENT).stat().st_mode & 0o077 == 0


async def test_beyond_loopback_only_encrypted_logins_and_a_listed_controller_get_in(tmp_path, monkeypatch, caplog):
    async with running_plant(tmp_path, server={"plain_controllers": ["127.0.0.2"]}, interlock=False) as plant:
        monkeypatch.setattr(security, "is_loopback", lambda address: False)
        async with opened(plant) as client:
            assert {each.SecurityMode for each in await client.get_endpoints()} == {
                ua.MessageSecurityMode.SignAndEncrypt
            }
            with pytest.raises(ua.uaerrors.BadSecurityModeRejected):
                await client.create_session()
        assert "Choose SignAndEncrypt" in caplog.text
        forwarded = plant.settings.model_copy(update={"host": "127.0.0.1"})
        async with PlantClient(forwarded, User.OPERATOR) as operator:
            assert await operator.value("TIC101.SP") == 350
        password_path(forwarded, User.VIEWER).unlink()
        with pytest.raises(LoginRefused, match="needs a password"):
            await PlantClient(forwarded).__aenter__()

        monkeypatch.setattr(security.Security, "_is_listed", lambda self, channel: True)
        async with session(plant, User.CONTROLLER) as controller:
            assert (await controller.read(["TIC101.SP"]))[0].Value.Value == 350
        with pytest.raises(ua.uaerrors.BadSecurityModeRejected):
            await session(plant, User.OPERATOR).__aenter__()


async def test_limits_refuse_at_once_and_never_keep_out_the_interlock(tmp_path):
    limits = {"max_sessions": 3, "max_subscriptions": 1, "max_monitored_items": 2, "max_failed_logins": 2}
    async with running_plant(tmp_path, server=limits, interlock=False) as plant, AsyncExitStack() as stack:
        for user in (User.AGENT, User.INTERLOCK):
            for _ in range(2):
                with pytest.raises(LoginRefused, match=f"EXOTHERM_PASSWORDS__{user.name}"):
                    await plant.client(user, password="wrong")
        with pytest.raises(LoginRefused, match="locked agent out"):
            await plant.client(User.AGENT)

        raw = await stack.enter_async_context(session(plant))
        number = await raw.subscribe()
        with pytest.raises(ua.uaerrors.BadTooManySubscriptions):
            await raw.subscribe()
        statuses = [item.StatusCode.name for item in await raw.monitor(number, ["Sim.Time"] * 3)]
        assert statuses == ["Good", "Good", "BadTooManyMonitoredItems"]
        with pytest.raises(ua.uaerrors.BadTooManyOperations):
            await raw.read(["Sim.Time"] * 1001)
        with pytest.raises(ua.uaerrors.BadRequestTooLarge):
            await raw.write(("TIC101.SP", "x" * 300_000))

        for _ in range(2):
            await plant.client(User.VIEWER)
        with pytest.raises(ConnectionLost, match="BadTooManySessions"):
            await plant.client(User.VIEWER)
        for _ in range(110):
            stack.callback((await asyncio.open_connection("127.0.0.1", plant.port))[1].close)
        plant.start_interlock()
        instructor = await plant.client(User.INSTRUCTOR)
        await instructor.step(1)
        assert not await instructor.value("SIS.Tripped")
        with pytest.raises(UserError, match="already has its interlock"):
            await (await plant.client(User.INTERLOCK)).call("SIS.Attach", plant.settings.plant.digest)


async def test_a_message_past_the_limit_ends_its_connection_and_no_other(shared, instructor, caplog):
    async with session(shared, User.INSTRUCTOR) as raw:
        with pytest.raises((ConnectionError, ua.UaError)):
            await raw.call("Sim", "Sim.Load", "#" * 1_200_000)
    assert "a message is over 1100000 bytes" in caplog.text
    await instructor.step(0.1)


@pytest.mark.parametrize(
    "sent", [b"GET / HTTP/1.1\r\n\r\n", b"HELF" + struct.pack("<I", 2**31), b"HELF" + struct.pack("<I", 12) + b"1234"]
)
async def test_bytes_that_are_not_opc_ua_get_an_error_and_a_closed_door(shared, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", shared.port)
    writer.write(sent)
    assert (await reader.read()).startswith(b"ERRF")
    writer.close()
