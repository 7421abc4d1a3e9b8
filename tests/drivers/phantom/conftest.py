import pytest

from livecbct.drivers.phantom import Phantom, abdomen


@pytest.fixture(scope="session")
def phantom():
    return Phantom(abdomen())
