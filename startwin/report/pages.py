"""Filling a template. Every value is escaped unless the template says otherwise."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from startwin_core.storage import atomic_path

PAGE_FILE = "report.html"
TEMPLATES = Path(__file__).parent.parent / "data"


def png_address(picture: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture).decode()}"


def write_page(path: Path, template: str, **values: Any) -> Path:
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    with atomic_path(path) as draft:
        draft.write_text(environment.get_template(template).render(values), encoding="utf-8")
    return path
