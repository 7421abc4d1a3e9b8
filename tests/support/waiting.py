import time


def wait_until(condition, timeout_s=20):
    """Wait for a true value and return it. The limit is generous: machines may be busy."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(0.005)
    return value
