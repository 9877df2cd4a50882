"""Where the generated files are, and the data source that they name."""

from pathlib import Path
from typing import Any

GRAFANA = Path(__file__).parents[2] / "grafana"
DATASOURCE_UID = "exotherm-influxdb"
FOLDER_UID, FOLDER_TITLE = "exotherm", "Exotherm"
INFLUX_USER = "grafana"


def datasource(url: str, bucket: str, token: str | None) -> dict[str, Any]:
    """InfluxQL, which every version of InfluxDB answers. Provisioning and Grafana's API take the same fields.

    `token` is an API token or USER:PASSWORD. InfluxDB 2 takes the latter only as Basic authentication.
    """
    options = {"dbName": bucket, "httpMode": "POST", "timeInterval": "100ms"}
    source = {"name": "Exotherm", "uid": DATASOURCE_UID, "type": "influxdb", "access": "proxy", "url": url}
    if not token:
        return source | {"jsonData": options}
    user, colon, password = token.partition(":")
    if colon:
        login = {"basicAuth": True, "basicAuthUser": user, "secureJsonData": {"basicAuthPassword": password}}
        return source | {"jsonData": options} | login
    header = {"httpHeaderName1": "Authorization"}
    return source | {"jsonData": options | header, "secureJsonData": {"httpHeaderValue1": f"Token {token}"}}
