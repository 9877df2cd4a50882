"""The console's server, through real sockets and against a real twin: who gets in, and as whom."""

import asyncio
import json
import logging
import socket
import ssl
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus

from exotherm.console import address, session
from exotherm.console.process import serve
from exotherm.console.tickets import PEOPLE, Login, Tickets
from tests.exotherm.console.serving import running_console, wire
from tests.live import make_settings, running_plant
from twin.config.secrets import known_password
from twin.errors import UserError
from twin.tags.declarations import User

on_the_plant = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def plant(tmp_path_factory):
    async with (
        running_plant(tmp_path_factory.mktemp("plant")) as plant,
        running_console(plant.settings) as plant.console,
    ):
        yield plant


def login(plant, user):
    return {"user": user.value, "password": known_password(plant.settings, user)}


async def get(url, path, host=None):
    def fetch():
        connection = HTTPConnection(urlsplit(url).netloc)
        connection.request("GET", path, headers={"Host": host} if host else {})
        with connection.getresponse() as response:
            response.read()
        connection.close()
        return response

    return await asyncio.to_thread(fetch)


@on_the_plant
async def test_it_acts_as_the_user_who_logged_in(plant):
    watcher = await plant.client(User.VIEWER)
    async with watcher.events(refresh=False) as events, wire(plant.console, login(plant, User.OPERATOR)) as page:
        assert "error" not in await page.request("write", tag="TIC101.SP", value=349)
        event = await anext(events)
        assert (event.user, event.source, event.new) == ("operator", "TIC101.SP", 349)
        assert "operator may not" in (await page.request("call", method="Sim.ClearFaults", arguments=[]))["error"]


@on_the_plant
@pytest.mark.parametrize("user", [None, User.VIEWER, User.OPERATOR])
async def test_the_truth_reaches_only_an_instructor(plant, user):
    async with wire(plant.console, user and login(plant, user)) as page:
        assert page.first["user"] == user
        assert "Truth.T" not in page.first["plant"]["tags"]
        values = (await page.hear("values"))["values"]
        assert "TIC101.PV" in values
        assert not [name for name in values if name.startswith("Truth")]
        assert "may not read" in (await page.request("history", tags=["Truth.T"], seconds=300))["error"]


@on_the_plant
async def test_with_no_login_it_borrows_no_password_from_the_state_folder(plant):
    async with wire(plant.console) as page:
        assert "may not write" in (await page.request("write", tag="TIC101.SP", value=340))["error"]
        assert "anonymous may not" in (await page.request("ask", question="Why?", conversation="1"))["error"]


@on_the_plant
async def test_wrong_logins_are_refused_and_leave_no_secret_in_the_log(plant, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    password = known_password(plant.settings, User.INSTRUCTOR)
    right = Login(User.INSTRUCTOR, password)
    for hello, reason in [
        ({"user": "operator", "password": password}, "Wrong password"),
        ({"user": "operator"}, "Wrong password"),
        (login(plant, User.INTERLOCK), "unknown user"),
        ({"ticket": Tickets(tmp_path).seal(right)}, "another console's"),
        ({"ticket": Tickets(plant.settings.state_dir).seal(right, valid_s=-1)}, "expired"),
    ]:
        async with wire(plant.console, hello) as page:
            assert page.first["type"] == "refused"
            assert reason in page.first["reason"]
    ticket = address.login_link(plant.settings).partition("#")[2]
    async with wire(plant.console, {"ticket": ticket}) as page:
        assert page.first["user"] == "instructor"
    assert password not in caplog.text
    assert ticket not in caplog.text


@on_the_plant
@pytest.mark.parametrize(
    "origin", [None, "null", "http://localhost:1", "http://localhost", "http://example.test:{port}"]
)
async def test_another_origin_gets_no_socket_even_with_a_password(plant, origin):
    origin = origin and origin.format(port=urlsplit(plant.console).port)
    with pytest.raises(InvalidStatus, match="403"):
        async with wire(plant.console, login(plant, User.OPERATOR), origin=origin):
            pass


@on_the_plant
async def test_a_strangers_name_pointed_at_this_machine_gets_nothing(plant):
    port = urlsplit(plant.console).port
    assert (await get(plant.console, "/", f"127.0.0.1:{port}")).status == 200
    for host in (f"example.test:{port}", f"localhost.example.test:{port}", "["):
        assert (await get(plant.console, "/", host)).status in (400, 421)
    with socket.create_connection(("127.0.0.1", port)) as ours, pytest.raises(InvalidStatus, match="403"):
        async with wire(f"http://example.test:{port}", sock=ours):
            pass


@on_the_plant
async def test_http_serves_the_page_and_nothing_else(plant):
    page = await get(plant.console, "/")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert "Set-Cookie" not in page.headers
    assert (await get(plant.console, "/../tickets.py")).status == 404


@on_the_plant
async def test_a_bad_request_is_answered_and_the_page_goes_on(plant):
    async with wire(plant.console, login(plant, User.OPERATOR)) as page:
        for name, arguments, reason in [
            ("wirte", {}, "Did you mean 'write'"),
            ("write", {"tag": "TIC101.SP"}, "value"),
            ("write", {"tag": "TIC101.SP", "value": "350"}, "value"),
            ("write", {"tag": "TIC101.SP", "value": float("nan")}, "finite"),
            ("write", {"tag": "TIC101.SP", "value": 1e300}, "Allowed"),
            ("acknowledge", {"alarm": "SIS.TRIP", "event": "xyz"}, "event"),
            ("history", {"tags": ["TIC101.PV"], "seconds": 10**9}, "seconds: Input should be less"),
        ]:
            assert reason in (await page.request(name, **arguments))["error"]
        await page.socket.send(json.dumps([1]))
        assert "Reload" in (await page.hear("down"))["reason"]
        with pytest.raises(ConnectionClosed):
            await page.hear("beat")


@on_the_plant
async def test_pages_are_limited_and_a_closed_one_frees_its_place(plant, monkeypatch):
    async def admitted():
        async with wire(plant.console) as page:
            return page.first

    monkeypatch.setattr(session, "MAX_PAGES", 1)
    async with asyncio.timeout(30):
        while True:
            async with wire(plant.console) as page:
                if page.first["type"] == "welcome":
                    assert "already serves 1 pages" in (await admitted())["reason"]
                    break
        while (await admitted())["type"] != "welcome":
            pass


async def test_it_says_so_while_there_is_no_plant(tmp_path):
    async with running_console(make_settings(tmp_path)) as url, wire(url) as page:
        assert page.first["type"] == "down"
        assert "exotherm up" in page.first["reason"]
    assert address.login_link(make_settings(tmp_path)) is None


async def test_a_taken_port_names_the_flag(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder, pytest.raises(UserError, match=r"taken.*--http-port"):
        await serve(make_settings(tmp_path, http_port=holder.getsockname()[1]))


async def test_beyond_loopback_it_speaks_https(tmp_path, monkeypatch):
    monkeypatch.setattr(address, "needs_encryption", lambda host: True)  # so that the test can stay on loopback
    async with running_console(make_settings(tmp_path)) as url:
        assert url.startswith("https://")
        trusting = ssl.create_default_context(cafile=next(tmp_path.rglob("console.crt")))
        async with wire(url, ssl=trusting) as page:
            assert page.first["type"] == "down"


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    return Tickets(tmp_path_factory.mktemp("tickets"))


@given(user=st.sampled_from(PEOPLE), password=st.text(min_size=1), noise=st.text())
def test_a_ticket_opens_to_its_login_and_no_other_text_opens(tickets, user, password, noise):
    ticket = tickets.seal(Login(user, password))
    assert tickets.open(ticket) == (user, password)
    for other in (noise, ticket[:-4], ticket[::-1]):
        with pytest.raises(UserError):
            tickets.open(other)
