"""Recordings with planted answers, for the calibration solvers and commands."""

import cv2
import numpy as np

from livecbct.calibration.geometry.rigid import rigid


def random_poses(random, count, turn_rad=0.5, shift_mm=100.0):
    turns, shifts = random.normal(size=(2, count, 3))
    return np.array([rigid(t * turn_rad, s * shift_mm) for t, s in zip(turns, shifts, strict=True)])


def strokes(times_s):
    """A hand's uneven rhythm, between -1 and 1."""
    return np.sin(5 * times_s + 1.5 * np.sin(0.9 * times_s)) * (0.75 + 0.25 * np.sin(1.7 * times_s))


def wander(times_s):
    """Smooth poses that turn about every axis."""
    waves = np.sin(np.outer(times_s, (0.7, 1.1, 0.43, 0.5, 0.8, 0.3)) + np.arange(6))
    return np.array([rigid(0.5 * wave[:3], 150 * wave[3:] + 400) for wave in waves])


def water_tank(lag_s, random, seconds=8):
    """Frames of a tilting floor, with an echo of it, text and noise; and the probe's poses."""
    times_s = 100 + np.arange(0, seconds, 1 / 17)
    images = random.integers(0, 25, (len(times_s), 240, 320), dtype=np.uint8)
    for image, time_s in zip(images, times_s, strict=True):
        row, tilt = 90 + 50 * strokes(time_s), 15 * np.sin(time_s)
        for depth, grey in ((row, 200), (2 * row, 70)):
            ends = np.round(16 * np.array([(60, depth - tilt), (260, depth + tilt)])).astype(int)
            cv2.line(image, *map(tuple, ends), grey, 3, cv2.LINE_AA, 4)
        cv2.putText(image, "GAIN 50  DEPTH 6 cm", (10, 20), 0, 0.8, 255, 2)
    pose_times_s = np.arange(98, 102 + seconds, 1 / 60)
    heights_mm = 20 * strokes(pose_times_s - lag_s)
    poses = np.array([rigid((0.3, 1, 0), np.array([0.6, 0, 0.8]) * mm) for mm in heights_mm])
    poses[:, :3, 3] += random.normal(200, 0.1, (len(poses), 3))
    return times_s, images, pose_times_s, poses


def n_wires(*layers):
    """Each layer is (z, left x, the diagonal's front x and back x, right x)."""
    return np.array(
        [
            [[(front, 0, z), (back, 40, z)] for front, back in ((a, a), (b, c), (d, d))]
            for z, a, b, c, d in layers
        ],
        float,
    )


PHANTOMS = {
    "two layers": n_wires((5, 20, 45, 25, 50), (0, 20, 25, 45, 50)),
    "three, symmetric": n_wires((10, 20, 25, 40, 45), (5, 20, 40, 25, 45), (0, 20, 25, 40, 45)),
    "four, listed upwards": n_wires(
        (0, 20, 25, 45, 50), (8, 25, 45, 30, 50), (20, 20, 22, 48, 55), (30, 20, 45, 25, 50)
    ),
}


def wire_frames(wires_mm, probe_from_pixel, shape, random, count=30, turned=False):
    """Noisy frames of the wires, with false dots and a floor, and each probe_from_phantom."""
    height, width = shape
    scale = np.diag([*np.linalg.norm(probe_from_pixel[:3, :2], axis=0), 1, 1])
    middle_mm = wires_mm.mean(axis=(0, 1, 2))
    facing = rigid((-np.pi / 2, 0, 0), (0, 0, 0)) @ rigid((0, np.pi * turned, 0), (0, 0, 0))
    centred = scale @ rigid((0, 0, 0), (-width / 2, -height / 2, 0))
    images, poses = np.zeros((count, height, width), np.uint8), []
    rows, columns = np.indices(shape, np.float32)
    for image in images:
        hand = rigid(random.normal(0, 0.07, 3), middle_mm + random.uniform(-1, 1, 3) * (3, 9, 3))
        phantom_from_pixel = hand @ facing @ centred
        ends = wires_mm.reshape(-1, 2, 3) - phantom_from_pixel[:3, 3]
        front, back = (ends @ np.linalg.inv(phantom_from_pixel[:3, :3]).T).transpose(1, 0, 2)
        dots = (front + (back - front) * (front[:, 2] / (front - back)[:, 2])[:, None])[:, :2]
        false_dots = random.uniform(0, 1, (2, 2)) * (width, height)
        grey = random.uniform(0, 14, shape) + 90 * np.exp(-(((rows - height + 12) / 3) ** 2))
        for x, y in (*dots, *false_dots):
            spot = np.exp(-(((columns - x) / 5) ** 2) - ((rows - y) / 2.5) ** 2)
            grey += random.uniform(110, 240) * spot
        image[:] = grey.clip(0, 255)
        jitter = rigid(random.normal(0, 5e-4, 3), random.normal(0, 0.05, 3))
        image_from_pixel = probe_from_pixel.copy()
        image_from_pixel[:3, 2] /= np.linalg.norm(image_from_pixel[:3, 2])
        poses.append(jitter @ image_from_pixel @ np.linalg.inv(phantom_from_pixel))
    return images, np.array(poses)


def plus_xml(wires_mm, **transforms):
    def text(values):
        return " ".join(map(str, np.ravel(values)))

    patterns = "".join(
        '<Pattern Type="NWire">'
        + "".join(f'<Wire EndPointFront="{text(a)}" EndPointBack="{text(b)}"/>' for a, b in pattern)
        + "</Pattern>"
        for pattern in wires_mm
    )
    links = "".join(
        '<Transform From="{}" To="{}" Matrix="{}"/>'.format(*name.split("To"), text(matrix))
        for name, matrix in transforms.items()
    )
    return (
        f"<PlusConfiguration><CoordinateDefinitions>{links}</CoordinateDefinitions>"
        f"<PhantomDefinition><Geometry>{patterns}</Geometry></PhantomDefinition>"
        "</PlusConfiguration>"
    )


def in_air(random, poses, noise_n=0.05):
    """A sensor's readings at these poses, and the function that gives them without noise."""
    mounting = rigid(random.normal(size=3), (0, 0, 0))[:3, :3]
    weight_n = rigid(random.normal(size=3), (0, 0, 0))[:3, 0] * 4.5
    bias_n = random.normal(0, 5, 3)

    def reading_n(poses):
        return (mounting @ poses[:, :3, :3].transpose(0, 2, 1) @ weight_n) + bias_n

    return reading_n(poses) + random.normal(0, noise_n, (len(poses), 3)), reading_n


def write_table(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), "%.9f", ",", header=header, comments="")
    return path
