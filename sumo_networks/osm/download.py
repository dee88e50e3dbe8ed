"""Fetching an area from an Overpass server."""

import http.client
import re
import shutil
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from html.parser import HTMLParser
from importlib.metadata import version
from pathlib import Path
from time import sleep
from typing import Any

from startwin_core.errors import InputError
from sumo_networks.location import local_frame
from sumo_networks.site import MARGIN_M

QUERY_TIMEOUT_S = 180
ATTEMPTS = 3
PAUSE_S, MAX_PAUSE_S = 30.0, 300.0
_BUSY = {429: "is rate-limiting this address", 504: "is too busy", 502: "is unavailable", 503: "is unavailable"}
_BUSY_WORDS = re.compile("too busy|rate_limited|too many requests|Dispatcher_Client", re.IGNORECASE)
PAGE_BYTES, MAX_REASON_LETTERS = 2**16, 400


def overpass_query(lon: float, lat: float, size_m: float) -> str:
    """Roads, turn restrictions and buildings. `>` adds the members and nodes, without which courtyards are lost."""
    reach_m = size_m / 2 + MARGIN_M
    (west, south), (east, north) = local_frame(lon, lat).to_crs([[-reach_m] * 2, [reach_m] * 2])
    box = f"({south:.6f},{west:.6f},{north:.6f},{east:.6f})"
    wanted = ['way["highway"]', 'relation["type"="restriction"]']
    wanted += [f'{kind}["{key}"]' for kind in ("way", "relation") for key in ("building", "building:part")]
    return f"[out:xml][timeout:{QUERY_TIMEOUT_S}];({''.join(f'{item}{box};' for item in wanted)});(._;>;);out body;"


class _Refusal(Exception):
    """The server answered, but with no map."""

    def __init__(self, problem: str, busy: bool, retry_after: str = "") -> None:
        super().__init__(problem)
        self.busy = busy
        self.pause_s = float(retry_after) if retry_after.isdigit() else None


class _RedirectWithQuery(urllib.request.HTTPRedirectHandler):
    """urllib would turn a redirected POST into an empty GET, or refuse it."""

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request:
        return _request(newurl, req.data)


class _PageText(HTMLParser):
    """The lines of text that a browser would show."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.lines = [""]
        self._hidden = False
        self.feed(page)
        self.close()

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._hidden = tag in ("script", "style")
        if tag not in ("strong", "b", "em", "i", "a", "span"):
            self.lines.append("")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False

    def handle_data(self, data: str) -> None:
        self.lines[-1] += "" if self._hidden else data


def download_osm(query: str, server: str, path: Path, tell: Callable[[str], None]) -> None:
    """Send one request at a time, under our own name, and wait before trying a busy server again."""
    body = urllib.parse.urlencode({"data": query}).encode()
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _fetch(_request(server, body), path)
            return
        except _Refusal as refusal:
            pause_s = PAUSE_S * attempt if refusal.pause_s is None else refusal.pause_s
            if not refusal.busy or attempt == ATTEMPTS or pause_s > MAX_PAUSE_S:
                raise InputError(f"{server} {refusal}. Try later, or name another with --server.") from None
            tell(f"{server} {refusal}. Trying again in {pause_s:g} s.")
            sleep(pause_s)
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            raise InputError(f"Could not download from {server} ({error}). Check the network, or --server.") from None


def _request(address: str, body: Any) -> urllib.request.Request:
    if urllib.parse.urlsplit(address).scheme not in ("http", "https"):
        raise InputError(f"The server's address must start with https:// or http://, unlike '{address}'.")
    return urllib.request.Request(address, body, {"User-Agent": f"startwin/{version('startwin')}"})


def _fetch(request: urllib.request.Request, path: Path) -> None:
    opener = urllib.request.build_opener(_RedirectWithQuery)
    try:
        with opener.open(request, timeout=QUERY_TIMEOUT_S + 30) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
    except urllib.error.HTTPError as error:
        problem = f"{_BUSY.get(error.code, 'refused the request')} (HTTP {error.code})"
        with suppress(http.client.HTTPException, OSError), error:
            problem += f": {reason}" if (reason := _reason(error.read(PAGE_BYTES))) else ""
        busy = error.code in _BUSY or bool(_BUSY_WORDS.search(problem))
        raise _Refusal(problem, busy, error.headers.get("Retry-After", "")) from None
    if reason := _error_within(path):
        busy = bool(_BUSY_WORDS.search(reason))
        raise _Refusal(
            f"{'is too busy' if busy else 'sent no whole map'}: {reason}", busy, response.headers.get("Retry-After", "")
        )


def _error_within(path: Path) -> str:
    """Overpass sends its status before it runs the query, so an error may be a page, or a remark that ends the map."""
    with path.open("rb") as file:
        start = file.read(PAGE_BYTES)
        if not re.search(rb"<osm[\s>/]", start):
            return _reason(start) or "its answer was empty"
        file.seek(max(0, path.stat().st_size - PAGE_BYTES))
        remark = re.search(rb"<remark>[^<]*error[^<]*</remark>", file.read())
    return _reason(remark[0]) if remark else ""


def _reason(page: bytes) -> str:
    """A page's lines that speak of an error, or else all of its text."""
    lines = [" ".join(line.split()) for line in _PageText(page.decode(errors="replace")).lines if line.strip()]
    text = " ".join([line for line in lines if "error" in line.lower()] or lines)
    return "".join(filter(str.isprintable, text))[:MAX_REASON_LETTERS].rstrip(".")
