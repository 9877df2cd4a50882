"""Each service's volume, with its own secrets and nobody else's. Whatever is already there stays as it is."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values, set_key

from exotherm.console.tickets import Login, Tickets
from exotherm.dashboards.files import INFLUX_USER
from exotherm.dashboards.generate import write
from twin.config import documents
from twin.config.certificates import Certificates, thumbprint
from twin.config.plants import DEFAULT_PLANT, bundled_plants, load_plant
from twin.config.secrets import ensure_passwords, password_path, write_private
from twin.config.settings import PREFIX, Settings
from twin.tags.declarations import User

SERVICES = ("twin", "interlock", "supervisor", "console", "influxdb", "grafana")

# A client's certificate is named after its user, and the console connects as whoever has logged in.
_CLIENTS = {
    "interlock": (User.INTERLOCK,),
    "supervisor": (User.SUPERVISOR,),
    "console": (User.VIEWER, User.OPERATOR, User.INSTRUCTOR),
}
_PLANT_FILE = "plant.yaml"
_INFLUX_RIGHTS = {"twin": "--write-bucket", INFLUX_USER: "--read-bucket"}


class Volumes:
    """`root` holds a folder for each of SERVICES. For our own services, that is their state folder."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self._settings, self._root = settings, root

    def _of(self, service: str) -> Settings:
        return self._settings.model_copy(update={"state_dir": self._root / service})

    def _secret(self, service: str, name: str) -> str:
        path = self._root / service / name
        if not path.is_file():
            write_private(path, secrets.token_hex(16).encode())
        return path.read_text()

    def fill(self) -> None:
        passwords = ensure_passwords(self._of("twin"))
        for user in (User.INTERLOCK, User.SUPERVISOR):
            write_private(password_path(self._of(user.value), user), passwords[user].encode())
        Tickets(self._root / "console")
        self._introduce()
        self._prepare_history()

    def share_plant(self, file: Path) -> None:
        """Give each of our services the plant file, and Grafana its dashboards. A bundled plant goes by its name."""
        content = documents.read_text(file)
        name = next((name for name, path in bundled_plants().items() if documents.read_text(path) == content), None)
        plant = load_plant(name or str(file))
        for service in _CLIENTS.keys() | {"twin"}:
            variables = self._root / service / ".env"
            variables.touch(0o600)
            write_private(self._root / service / _PLANT_FILE, content.encode())
            if name != DEFAULT_PLANT or dotenv_values(variables).get(f"{PREFIX}PLANT"):
                set_key(variables, f"{PREFIX}PLANT", name or _PLANT_FILE)
        is_demo = any(Path(document.source) == bundled_plants()[DEFAULT_PLANT] for document in plant.source.documents)
        write_private(self._root / "twin" / "first-scenario", b"demo" if is_demo else b"nominal")
        write(plant, self._root / "grafana", "/srv/secrets/dashboards")

    def _introduce(self) -> None:
        twin = Certificates(self._root / "twin")
        # With every name that the twin will ask for, or it would make a new certificate that nobody trusts.
        server = twin.identity("twin", ["localhost", "127.0.0.1", "::1", "twin", *self._settings.server.names])
        for service, users in _CLIENTS.items():
            client = Certificates(self._root / service)
            client.trust(server.certificate)
            for user in users:
                twin.trust(client.identity(user).certificate)

    def _prepare_history(self) -> None:
        """InfluxDB 2 makes up its own API tokens, but takes given passwords for the /write and /query that we use."""
        for service in ("influxdb", "grafana"):
            self._secret(service, "admin-password")
        lines = ["#!/bin/sh", "set -e"]
        for service, right in _INFLUX_RIGHTS.items():
            password = self._secret("influxdb", f"{service}-password")
            # Grafana's provisioning file names its user itself.
            token = password if service == INFLUX_USER else f"{service}:{password}"
            (variables := self._root / service / ".env").parent.mkdir(exist_ok=True)
            variables.touch(0o600)
            set_key(variables, f"{PREFIX}HISTORY__INFLUX__TOKEN", token, quote_mode="never")
            lines.append(
                f'influx v1 auth create --org "$DOCKER_INFLUXDB_INIT_ORG" --username {service} '
                f'--password "$(cat "${{0%/*}}/{service}-password")" {right} "$DOCKER_INFLUXDB_INIT_BUCKET_ID"'
            )
        script = self._root / "influxdb" / "logins.sh"
        write_private(script, "\n".join([*lines, ""]).encode())
        script.chmod(0o700)

    def logins(self, grafana_port: int) -> Iterator[tuple[str, str]]:
        """What a person at the Docker host needs. The settings' ports are the published ones."""
        settings, passwords = self._settings, ensure_passwords(self._of("twin"))
        instructor = Login(User.INSTRUCTOR, passwords[User.INSTRUCTOR])
        server = Certificates(self._root / "twin").identity("twin")
        yield "Console", Tickets(self._root / "console").link(f"http://localhost:{settings.http_port}", instructor)
        yield "Grafana", f"http://localhost:{grafana_port}/d/exotherm-process"
        yield "  admin", self._secret("grafana", "admin-password")
        yield "Endpoint", f"opc.tcp://localhost:{settings.port}"
        yield "  security", "Sign & Encrypt, with Basic256Sha256 or Aes256Sha256RsaPss"
        yield "  thumbprint", thumbprint(server.certificate)
        yield "  trust", "after one refused try: docker compose exec twin exotherm trust CLIENT_THUMBPRINT"
        for user in User:
            if user not in (User.INTERLOCK, User.SUPERVISOR):
                yield f"  {user}", passwords[user]
