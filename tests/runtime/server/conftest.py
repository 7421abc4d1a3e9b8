import grpc
import pytest

from livecbct.proto import Client
from livecbct.proto.guidance_pb2_grpc import GuidanceStub
from support.stand_in_daemon import serving


@pytest.fixture
def daemon():
    with serving(max_clients=8, max_upload_mb=20) as daemon:
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.address) as client:
        yield client


@pytest.fixture
def channel(daemon):
    """With gRPC's own defaults, as a client made from the .proto has."""
    with grpc.insecure_channel(daemon.address) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return GuidanceStub(channel)
