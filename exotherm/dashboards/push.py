"""Installs a plant's dashboards in a running Grafana."""

import json
from collections.abc import Iterator
from importlib import import_module
from typing import Any
from urllib.parse import urljoin, urlsplit

from exotherm.dashboards.files import DATASOURCE_UID, FOLDER_TITLE, FOLDER_UID, datasource
from exotherm.dashboards.generate import dashboards
from twin.config.plants import with_more
from twin.config.sections.history import plain_url
from twin.config.settings import Settings
from twin.errors import UserError, choose

TOKEN_VARIABLE = "GRAFANA_TOKEN"


def push(url: str, token: str, existing: str | None, settings: Settings) -> Iterator[str]:
    """Yields a line for each thing installed. `existing` names a data source to use instead of our own."""
    try:
        url = plain_url(url, "http://localhost:3000", TOKEN_VARIABLE)
    except ValueError as error:
        raise UserError(f"--url: {error}.") from None
    try:
        library, errors = import_module("grafana_client"), import_module("grafana_client.client")
    except ImportError:
        raise UserError('This needs grafana-client. Install the extra: pip install ".[grafana]"') from None
    credential = tuple(token.split(":", 1)) if ":" in token else token or None
    # The library drops the brackets of an IPv6 address, and wants a slash after a sub-path.
    parts = urlsplit(url)
    prefix = f"{parts.path}/".lstrip("/")
    grafana = library.GrafanaApi(credential, parts.netloc, None, prefix, parts.scheme, timeout=15)
    try:
        yield from _install(grafana, url, existing, settings)
    except errors.GrafanaException as error:
        if error.status_code in (401, 403):
            raise UserError(
                f"Grafana at {url} refused the login (HTTP {error.status_code}). Set {TOKEN_VARIABLE} to the token "
                "of a service account with the Admin role, or to USER:PASSWORD."
            ) from None
        raise UserError(f"Grafana at {url}: {str(error)[:300]}") from None
    except OSError as error:
        raise UserError(f"Cannot reach Grafana at {url} ({type(error).__name__}). Check --url.") from None


def _install(grafana: Any, url: str, existing: str | None, settings: Settings) -> Iterator[str]:
    influx = settings.history.influx
    listed = grafana.datasource.list_datasources()
    if not isinstance(listed, list):
        raise UserError(f"{url} does not answer as Grafana does. Check --url.")
    sources = {source["name"]: source for source in listed if source["type"] == "influxdb"}
    uid = DATASOURCE_UID
    if existing:
        source = sources[choose(existing, sources, "InfluxDB data source")]
        if (language := source.get("jsonData", {}).get("version", "InfluxQL")) != "InfluxQL":
            raise UserError(f"The data source '{source['name']}' speaks {language}, and the dashboards need InfluxQL.")
        uid = source["uid"]
    elif not any(source["uid"] == uid for source in sources.values()):
        if not influx.url:
            raise UserError(
                "Grafana needs to know where InfluxDB is. Set EXOTHERM_HISTORY__INFLUX__URL, or name one of "
                f"its data sources with --datasource. It has: {', '.join(sources) or 'none for InfluxDB'}."
            )
        token = influx.token.get_secret_value() if influx.token else None
        grafana.datasource.create_datasource(datasource(influx.url, influx.bucket, token))
        yield f"Added the data source 'Exotherm', which reads '{influx.bucket}' at {influx.url}"
    folders = {folder["title"]: folder["uid"] for folder in grafana.folder.get_all_folders()}
    folder = FOLDER_UID if FOLDER_UID in folders.values() else folders.get(FOLDER_TITLE)
    folder = folder or grafana.folder.create_folder(FOLDER_TITLE, FOLDER_UID)["uid"]
    # The reactor stands for the train too, so that one push serves both.
    plant = with_more(settings.plant, lambda each: each is not settings.plant) or settings.plant
    for _, text in sorted(dashboards(plant).items()):
        board = json.loads(text.replace(json.dumps(DATASOURCE_UID), json.dumps(uid)))
        saved = grafana.dashboard.update_dashboard({"dashboard": board, "folderUid": folder, "overwrite": True})
        yield f"{board['title']}: {urljoin(url, saved['url'])}"
