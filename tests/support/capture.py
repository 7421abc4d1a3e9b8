"""What a capture card, or a hand at the scanner, does to one picture from frame to frame."""

import cv2
import numpy as np


def with_noise(image, seed, grey=2):
    return cv2.add(image, np.random.default_rng(seed).normal(0, grey, image.shape), dtype=cv2.CV_8U)


def through_jpeg(image, seed):
    packed = cv2.imencode(".jpg", with_noise(image, seed), [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)


def down_an_analogue_cable(image, seed):
    rng = np.random.default_rng(seed)
    smeared = cv2.GaussianBlur(rng.normal(0, 5, image.shape), (7, 1), 1.5)
    return cv2.add(image * rng.normal(1, 0.01), smeared + rng.normal(), dtype=cv2.CV_8U)


def with_a_moving_caliper(image, seed):
    height, width = image.shape
    place = width // 2 + 3 * seed, height // 3 + 2 * seed
    return cv2.drawMarker(image.copy(), place, 255, markerSize=15, thickness=2)


CAPTURES = {
    "white": with_noise,
    "jpeg": through_jpeg,
    "analogue": down_an_analogue_cable,
    "caliper": with_a_moving_caliper,
}
