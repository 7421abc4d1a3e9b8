"""Prints the share of a core that each force driver's thread takes at its highest rate."""

import tempfile
import threading
import time
from pathlib import Path

from pydantic import TypeAdapter

from livecbct.drivers.emulators.force import KINDS, ForceEmulator
from livecbct.drivers.force.settings import ForceSettings
from livecbct.drivers.force.source import force_source

SECONDS = 3

for kind in KINDS:
    rate_hz = 100 if kind == "robotiq" else 1000
    with (
        tempfile.TemporaryDirectory() as folder,
        ForceEmulator(
            kind, lambda: (1, 2, 3, 0, 0, 0), Path(folder, "f"), rate_hz=rate_hz
        ) as sensor,
    ):
        source = force_source(TypeAdapter(ForceSettings).validate_python(sensor.settings))
        source.start()
        time.sleep(0.6)
        thread = next(thread for thread in threading.enumerate() if thread.name == source.name)
        clock = time.pthread_getcpuclockid(thread.ident)
        cpu_s, count = time.clock_gettime(clock), source.status().received
        time.sleep(SECONDS)
        cpu_s, count = time.clock_gettime(clock) - cpu_s, source.status().received - count
        source.stop()
    print(f"{kind:10}{count / SECONDS:6.0f} Hz{cpu_s / SECONDS:7.1%} of a core")
