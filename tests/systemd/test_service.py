"""The daemon as systemd sees it: a process, a notification socket and SIGTERM."""

import os
import socket
import subprocess
import sys

from support.tiny_model import saved, tiny_model

CONFIG = """
version = 1
video = { kind = "pipe", path = "absent" }
pose = { kind = "fixed" }
models = { uscorunet = "tiny.onnx" }
server = { port = 0 }

[probe]
screen_size_px = [640, 480]
crop = { width_px = 400, height_px = 400 }
pixel_spacing_mm = [0.2, 0.2]
"""


def test_it_gets_ready_and_feeds_the_watchdog_without_video_and_stops_cleanly(tmp_path):
    saved(tiny_model(), tmp_path)
    (tmp_path / "a.toml").write_text(CONFIG)
    environment = os.environ | {"NOTIFY_SOCKET": f"@{tmp_path}", "WATCHDOG_USEC": "400000"}
    command = [sys.executable, "-m", "livecbct", "serve", tmp_path / "a.toml"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path}")
        manager.settimeout(60)
        heard = iter(lambda: manager.recv(4096), None)
        with subprocess.Popen(command, env=environment) as daemon:
            try:
                for expected in (b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1", b"WATCHDOG=1"):
                    assert expected in heard
            finally:
                daemon.terminate()
            assert b"STOPPING=1" in heard
    assert daemon.returncode == 0
