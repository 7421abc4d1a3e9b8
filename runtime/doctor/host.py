"""Who runs the daemon, and the folders that it writes."""

import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..config import Config
from .findings import Finding

SERVICE_USER = "livecbct"
SERVICE_FOLDER = Path("/var/lib/livecbct")

_ENGINES_MB = 200
_UPLOAD_MB = 1000


def check(config: Config, is_service: bool) -> Iterator[Finding]:
    if is_service and (user := getpass.getuser()) != SERVICE_USER:
        detail = f"they are checked for {user}, but the service runs as {SERVICE_USER}"
        yield Finding("permissions", "warning", detail, f"sudo -u {SERVICE_USER} livecbct doctor")
    yield _check_folder("uploads", Path(tempfile.gettempdir()), _UPLOAD_MB)
    folders = {}
    if config.recording:
        folders["recordings"] = config.recording.folder, config.recording.min_free_mb
    if config.inference.uses_tensorrt:
        folders["engines"] = config.inference.engine_dir.expanduser(), _ENGINES_MB
    for use, (folder, needed_mb) in folders.items():
        yield _check_folder(use, folder, needed_mb)
        if is_service and not folder.is_relative_to(SERVICE_FOLDER):
            detail = f"the service may write only under {SERVICE_FOLDER}, unless told otherwise"
            fix = f"add ReadWritePaths={folder} with `systemctl edit`, if you have not"
            yield Finding(f"disk for {use}", "warning", detail, fix)


def _check_folder(use: str, folder: Path, needed_mb: int) -> Finding:
    name = f"disk for {use}"
    # Unlike Path.exists, this does not raise inside a folder that may not be entered.
    existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        fix = f"make {folder} a folder that the daemon's user owns"
        return Finding(name, "failure", f"{existing} cannot be written", fix)
    free_mb = shutil.disk_usage(existing).free // 1_000_000
    if free_mb < needed_mb:
        detail = f"{folder} has {free_mb} MB free, under {needed_mb} MB"
        return Finding(name, "failure", detail, "move or delete old recordings")
    return Finding(name, "ok", f"{folder} has {free_mb / 1000:.1f} GB free")
