"""Reports as HTML pages that need no other file."""

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(package: str, filters: Mapping[str, Callable[..., str]] | None = None, /, **values: Any) -> str:
    """Fill in the template page.html of `package`. Every value is escaped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(filters or {})
    return environment.from_string(files(package).joinpath("page.html").read_text(encoding="utf-8")).render(values)


def embed(figure: "Figure") -> str:
    """The figure as a data URL."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def plain(text: str) -> str:
    """Keeps Matplotlib from reading a user's text as a formula."""
    return text.replace("$", r"\$")
