import sys

import matplotlib.pyplot as plt

from livecbct.proto import Client, State

picture = plt.imshow([[0]], cmap="gray", vmin=-160, vmax=240)
with Client(sys.argv[1]) as client:
    for update in client.updates():
        picture.set_data(update.slice_hu if update.state is State.DEFORMED else [[-1000]])
        plt.title(f"{update.state.name} {update.reason}")
        plt.pause(0.001)
