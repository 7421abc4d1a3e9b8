"""Other clients, in a process of their own that a test can stop or kill.

They pull whole updates but do not decode them, as that would be another computer's work.
"""

import random
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

import grpc

from livecbct.proto import pb
from livecbct.proto.guidance_pb2_grpc import GuidanceStub
from livecbct.proto.transport import open_channel


@contextmanager
def crowd(daemon, count, stay_s):
    """Yields the process once each client has had an update. They stay about `stay_s` a visit."""
    arguments = [daemon.address, str(daemon.certificates or ""), str(count), str(stay_s)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, *arguments], **pipes) as process:
        try:
            assert process.stdout.readline() == b"served\n"
            yield process
        finally:
            process.kill()


def _come_and_go(address, certificates, stay_s, rng, served):
    while True:
        leave_s = time.monotonic() + stay_s * rng.uniform(0.5, 1.5)
        pause_s = rng.choice((0, 0.05, 0.2, 3))
        with open_channel(address, certificates) as channel, suppress(grpc.RpcError):
            requests = SimpleQueue()
            requests.put(pb.UpdateRequest())
            for _ in GuidanceStub(channel).Updates(iter(requests.get, None)):
                served.set()
                time.sleep(pause_s)
                if time.monotonic() > leave_s:
                    break
                requests.put(pb.UpdateRequest())
        requests.put(None)
        time.sleep(rng.uniform(0.1, 2))


def _main(address, certificates, count, stay_s):
    folder = Path(certificates) if certificates else None
    for seed in range(int(count)):
        served = threading.Event()
        arguments = (address, folder, float(stay_s), random.Random(seed), served)
        threading.Thread(target=_come_and_go, args=arguments, daemon=True).start()
        if not served.wait(60):
            return
    print("served", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _main(*sys.argv[1:])
