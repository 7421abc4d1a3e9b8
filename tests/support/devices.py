from contextlib import contextmanager

from pydantic import TypeAdapter

from livecbct.drivers.force.settings import ForceSettings

MS = 1_000_000


@contextmanager
def running(source):
    source.start()
    try:
        yield source
    finally:
        source.stop()


def force_settings(**table):
    return TypeAdapter(ForceSettings).validate_python(table)
