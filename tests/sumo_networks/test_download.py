"""Against a stand-in for Overpass on loopback."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest

from sumo_networks.osm import download
from tests.towns import Town

TOWN = Town()
TOWN.relation([TOWN.block(100, 100, 40, {})], [TOWN.block(100, 100, 20, {})], {"building": "yes"})
GOOD = (200, {}, TOWN.text())
BUSY = "runtime error: Dispatcher_Client::request_read_and_idx::timeout. The server is probably too busy."


def page(status, error):
    text = f'<p>The data is made available under ODbL.</p><p><strong style="color:#FF0000">Error</strong>: {error}</p>'
    return status, {}, f'<?xml version="1.0"?><!DOCTYPE html><html><head><title>OSM3S</title></head><body>{text}'


@pytest.fixture
def overpass(cli, monkeypatch):
    """Download from a server that gives these answers in turn. Returns the output, the requests and the pauses."""

    def run(*answers, status=0):
        answers, requests, pauses = list(answers), [], []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                query = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["data"][0]
                requests.append((query, self.headers["User-Agent"]))
                code, headers, body = answers.pop(0)
                self.send_response(code)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body.encode())

        monkeypatch.setattr(download, "sleep", pauses.append)
        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                address = f"http://127.0.0.1:{server.server_port}/api/interpreter"
                return (
                    cli("site", "download", "--center=50,8", "--out=site", "--server", address, status=status),
                    requests,
                    pauses,
                )
            finally:
                server.shutdown()

    return run


def test_it_asks_for_the_area_with_relation_members(overpass, tmp_path):
    output, ((query, agent),), _ = overpass(GOOD)
    south, west, north, east = map(float, re.search(r'relation\["building"\]\((.*?)\)', query)[1].split(","))
    assert TOWN.frame.from_crs([(west, south), (east, north)]).flatten() == pytest.approx([-500, -500, 500, 500], abs=1)
    assert "(._;>;);" in query
    assert agent.startswith("startwin/")
    assert "OpenStreetMap" in output.out
    assert (tmp_path / "site" / "source.osm").read_text() == TOWN.text()


def test_it_waits_for_a_busy_server(overpass):
    _, requests, pauses = overpass((429, {"Retry-After": "7"}, ""), (504, {}, ""), GOOD)
    assert (len(requests), pauses) == (3, [7, 60])


def test_a_server_that_is_busy_under_status_200_is_tried_again(overpass):
    remark = (200, {}, f'<osm version="0.6"><remark> {BUSY} </remark></osm>')
    assert overpass(page(200, BUSY), remark, GOOD)[2] == [30, 60]


def test_a_redirect_keeps_the_query(overpass):
    _, requests, pauses = overpass(*((code, {"Location": f"/moved/{code}"}, "") for code in (301, 302, 307, 308)), GOOD)
    assert (len(requests), len(set(requests)), pauses) == (5, 1, [])


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(429, {}, "")] * 3, "rate-limiting"),
        ([(400, {}, "")], "HTTP 400"),
        (
            [(200, {}, TOWN.text().replace("</osm>", "<remark> runtime error: Query timed out </remark></osm>"))],
            "timed out",
        ),
        ([(200, {"Content-Length": "99999"}, TOWN.text()[:500])], "cut off"),
        ([(200, {}, "<html><body>Sign in</body></html>")], "Sign in"),
        ([page(200, "runtime error: Query ran out of memory")], ": Error: runtime error: Query ran out of memory."),
        ([page(400, "line 1: parse error: Unknown type &quot;x&quot;")], 'Unknown type "x"'),
        ([page(200, BUSY)] * 3, "probably too busy"),
        ([(200, {}, "")], "empty"),
    ],
)
def test_failures_are_named_and_leave_nothing(overpass, tmp_path, answers, message):
    output, requests, _ = overpass(*answers, status=2)
    assert message in output.err
    assert len(requests) == len(answers)
    assert not list(tmp_path.iterdir())
