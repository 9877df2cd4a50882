"""The commands behind docker-compose.yml."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exotherm.cli import CONNECTION, with_settings

if TYPE_CHECKING:
    from twin.config.settings import Settings

_volumes = click.option(
    "--volumes",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/srv/volumes",
    show_default=True,
    help="Holds a folder for each service.",
)


@click.group()
def deploy() -> None:
    """Set up and check the services of docker-compose.yml."""


@deploy.command()
@_volumes
@click.option("--plant-file", type=Path, default="/srv/plant.yaml", show_default=True, help="The plant to run.")
@with_settings()
def setup(settings: "Settings", volumes: Path, plant_file: Path) -> None:
    """Give each service the plant, its own secrets and the certificates that it must trust."""
    from exotherm.deploy.volumes import Volumes

    services = Volumes(settings, volumes)
    services.fill()
    services.share_plant(plant_file)
    # Not the logins themselves: this goes to the container's log.
    click.echo("Set up. For the links and logins: docker compose run --rm setup exotherm deploy logins")


@deploy.command()
@_volumes
@click.option("--grafana-port", type=click.IntRange(1, 65535), default=3000, envvar="GRAFANA_PORT", metavar="PORT")
@with_settings("port", "http_port")
def logins(settings: "Settings", volumes: Path, grafana_port: int) -> None:
    """Print the endpoint, the logins and the links, as they work from the Docker host."""
    from exotherm.deploy.volumes import Volumes

    services = Volumes(settings, volumes)
    services.fill()
    for label, text in services.logins(grafana_port):
        click.echo(f"{label:14}{text}")


@deploy.command()
@click.argument("service", type=click.Choice(["twin", "interlock", "supervisor", "console"]))
@with_settings(*CONNECTION, "http_port")
def health(settings: "Settings", service: str) -> None:
    """Exit with 0 if the service does its job, and otherwise say why."""
    from exotherm.deploy.health import check

    check(settings, service)
