"""Filling a template. Every value is escaped unless the template says otherwise."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from startwin_core.storage import atomic_path

PAGE_FILE = "report.html"
TEMPLATES = Path(__file__).parent.parent / "data"


def data_address(content: bytes, kind: str = "application/octet-stream") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, charts: Mapping[str, Any], **values: Any) -> Path:
    """`charts` holds a `Figure` for each element that the template has for one."""
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"default": vars, "separators": (",", ":")}
    page = environment.get_template(template).render(values, charts=charts, plotly=get_plotlyjs())
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path
