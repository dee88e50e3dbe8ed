"""Fetching an area from an Overpass server."""

import http.client
import shutil
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from time import sleep

from sumo_networks.errors import InputError
from sumo_networks.location import local_frame
from sumo_networks.site import MARGIN_M

QUERY_TIMEOUT_S = 180
ATTEMPTS = 3
PAUSE_S, MAX_PAUSE_S = 30.0, 300.0
_BUSY = {429: "is rate-limiting this address", 504: "is too busy", 503: "is unavailable"}


def overpass_query(lon: float, lat: float, size_m: float) -> str:
    """Roads, turn restrictions and buildings. `>` adds the members and nodes, without which courtyards are lost."""
    reach_m = size_m / 2 + MARGIN_M
    (west, south), (east, north) = local_frame(lon, lat).to_crs([[-reach_m] * 2, [reach_m] * 2])
    box = f"({south:.6f},{west:.6f},{north:.6f},{east:.6f})"
    wanted = ['way["highway"]', 'relation["type"="restriction"]']
    wanted += [f'{kind}["{key}"]' for kind in ("way", "relation") for key in ("building", "building:part")]
    return f"[out:xml][timeout:{QUERY_TIMEOUT_S}];({''.join(f'{item}{box};' for item in wanted)});(._;>;);out body;"


def download_osm(query: str, server: str, path: Path, tell: Callable[[str], None]) -> None:
    """Send one request at a time, under our own name, and wait before trying a busy server again."""
    if urllib.parse.urlsplit(server).scheme not in ("http", "https"):
        raise InputError(f"The server's address must start with https:// or http://, unlike '{server}'.")
    body = urllib.parse.urlencode({"data": query}).encode()
    request = urllib.request.Request(server, body, {"User-Agent": f"startwin/{version('startwin')}"})
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with urllib.request.urlopen(request, timeout=QUERY_TIMEOUT_S + 30) as response, path.open("wb") as file:
                shutil.copyfileobj(response, file)
            return
        except urllib.error.HTTPError as error:
            problem = f"{server} {_BUSY.get(error.code, 'refused the request')} (HTTP {error.code})."
            asked = error.headers.get("Retry-After", "")
            pause_s = float(asked) if asked.isdigit() else PAUSE_S * attempt
            if error.code not in _BUSY or attempt == ATTEMPTS or pause_s > MAX_PAUSE_S:
                raise InputError(f"{problem} Try later, or name another with --server.") from None
            tell(f"{problem} Trying again in {pause_s:g} s.")
            sleep(pause_s)
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            raise InputError(f"Could not download from {server} ({error}). Check the network, or --server.") from None
