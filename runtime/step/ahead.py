"""A second core for work that a frame needs later, done while the first runs the network.

A job's result depends on its arguments alone, so frames come out the same whatever the timing.
"""

from concurrent.futures import ThreadPoolExecutor

# A frame has two such jobs at most: the rigid slice, and a second network.
ahead = ThreadPoolExecutor(2, "ahead").submit
