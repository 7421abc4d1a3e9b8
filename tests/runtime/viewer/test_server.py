import re
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import livecbct.runtime.viewer
from livecbct.errors import DeviceError
from livecbct.runtime.viewer import Viewer
from support.stand_in_daemon import serving


@pytest.fixture(scope="module")
def daemon():
    with serving() as daemon:
        yield daemon


@pytest.fixture(scope="module")
def host(daemon):
    with Viewer(daemon.address) as viewer:
        yield urlsplit(viewer.url).netloc


def get(host, path, **headers):
    connection = HTTPConnection(host)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response


def test_the_page_is_on_loopback_and_cannot_be_framed(host):
    response = get(host, "/")
    assert host.startswith("127.0.0.1:") and response.status == 200
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/../server.py", "/static/../bridge.py", "/%2e%2e/server.py"])
def test_only_the_pages_files_are_served(host, path):
    assert get(host, path).status == 404


@pytest.mark.parametrize("header", [{"Host": "rebound.example"}, {"Origin": "http://a.example"}])
def test_another_sites_request_is_refused(host, header):
    assert get(host, "/", **header).status == 403


@pytest.mark.parametrize("origin", [None, "null", "http://a.example", "http://127.0.0.1:1"])
@pytest.mark.parametrize("path", ["updates", "call", "upload"])
def test_another_origin_gets_no_socket(host, origin, path):
    refused = pytest.raises(InvalidStatus, match="403")
    with refused, connect(f"ws://{host}/{path}", origin=origin, proxy=None):
        pass


def test_a_taken_port_is_named(daemon, host):
    with pytest.raises(DeviceError, match="cannot have port"):
        Viewer(daemon.address, int(host.rpartition(":")[2]))


def test_the_page_needs_no_internet():
    for file in Path(livecbct.runtime.viewer.__file__).with_name("static").iterdir():
        assert not re.search(r"https?://(?!www\.w3\.org/2000/svg)", file.read_text("utf-8"))
