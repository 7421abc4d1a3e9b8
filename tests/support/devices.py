import time
from contextlib import contextmanager

from pydantic import TypeAdapter

from livecbct.drivers.force.settings import ForceSettings

MS = 1_000_000


def eventually(condition, timeout_s=20):
    """Wait for a true value and return it. The limit is generous: machines may be busy."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(0.005)
    return value


@contextmanager
def running(source):
    source.start()
    try:
        yield source
    finally:
        source.stop()


def force_settings(**table):
    return TypeAdapter(ForceSettings).validate_python(table)
