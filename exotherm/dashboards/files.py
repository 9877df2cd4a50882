"""Where the generated files are, and the data source that they name."""

from pathlib import Path
from typing import Any

GRAFANA = Path(__file__).parents[2] / "grafana"
DATASOURCE_UID = "exotherm-influxdb"
FOLDER_UID, FOLDER_TITLE = "exotherm", "Exotherm"


def datasource(url: str, bucket: str, authorization: str | None) -> dict[str, Any]:
    """InfluxQL, which every version of InfluxDB answers. Provisioning and Grafana's API take the same fields."""
    options = {"dbName": bucket, "httpMode": "POST", "timeInterval": "100ms"}
    return {
        "name": "Exotherm",
        "uid": DATASOURCE_UID,
        "type": "influxdb",
        "access": "proxy",
        "url": url,
        "jsonData": options | ({"httpHeaderName1": "Authorization"} if authorization else {}),
        "secureJsonData": {"httpHeaderValue1": authorization} if authorization else {},
    }
