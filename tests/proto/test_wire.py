import subprocess
import sys
from dataclasses import fields

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from livecbct.proto import State, Support, Target, Update, decode_update, encode_update, pb
from support.stand_in_daemon import picture


def sent(update):
    return decode_update(pb.Update.FromString(encode_update(update).SerializeToString()))


@given(arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_any_slice_arrives_exactly(slice_hu):
    support = (slice_hu % 3).astype(np.uint8)
    update = sent(Update(state=State.DEFORMED, slice_hu=slice_hu, support=support))
    assert np.array_equal(update.slice_hu, slice_hu)
    assert np.array_equal(update.support, support)


def test_steps_at_the_edge_of_a_byte_arrive_exactly():
    slice_hu = np.cumsum([[0, 127, 128, -127, -128, -129, 256, -256, 32640]], 1).astype(np.int16)
    assert np.array_equal(sent(picture(slice_hu=slice_hu, support=None)).slice_hu, slice_hu)


def test_every_field_arrives():
    path = np.array([[1.0, 2, 3], [4, 5, 6]])
    update = picture(
        reason="Größe",
        sequence=2**40,
        age_s=0.06,
        warnings=("no force",),
        calibration_id="c",
        keyframe_id="k",
        models=("a", "b"),
        backend="cpu",
        stiffness_grid=np.array([[0.5, np.nan]], np.float32),
        targets=(Target("path", path, path + 1, np.array([1, 2])), Target("lost", path[:1])),
    )
    received = sent(update)
    for field in fields(Update)[:-1]:
        np.testing.assert_equal(getattr(received, field.name), getattr(update, field.name))
    np.testing.assert_equal(list(map(vars, received.targets)), list(map(vars, update.targets)))


def test_a_heartbeat_has_no_images_and_zero_force_is_not_no_force():
    heartbeat = sent(Update(state=State.NOT_READY))
    for name in ("force_n", "ultrasound", "stiffness", "slice_hu", "field_mm", "lps_from_pixel"):
        assert getattr(heartbeat, name) is None
    assert sent(Update(state=State.NO_CONTACT, force_n=0.0)).force_n == 0


def test_coarse_grids_expand_as_opencv_does():
    rng = np.random.default_rng(0)
    field_mm = rng.uniform(-40, 40, (9, 13, 3)).astype(np.float32)
    stiffness = rng.uniform(0, 5, (7, 5)).astype(np.float32)
    update = sent(picture(field_grid_mm=field_mm, stiffness_grid=stiffness))
    assert np.abs(update.field_mm - cv2.resize(field_mm, (128, 128))).max() < 0.0021
    assert np.abs(update.stiffness - cv2.resize(stiffness, (64, 64))).max() < 0.0021


def test_a_noisy_512_slice_streams_under_200_mbit_at_30_fps():
    rng = np.random.default_rng(0)
    # Voxels twice the size of the pixels, with the 60 HU of noise of a low-dose CBCT.
    noise = cv2.resize(rng.normal(0, 60, (256, 256)), (512, 512)).astype(np.int16)
    clean = picture(512)
    update = picture(512, slice_hu=clean.slice_hu + noise, rigid_slice_hu=clean.slice_hu - noise)
    assert encode_update(update).ByteSize() * 8 * 30 < 200e6


@pytest.mark.parametrize("ours, theirs", [(State, pb.State), (Support, pb.Support)])
def test_enums_match_the_proto(ours, theirs):
    prefix = ours.__name__.upper()
    assert {f"{prefix}_{member.name}": member.value for member in ours} == dict(theirs.items())


def test_a_state_from_a_later_release_is_invalid():
    assert decode_update(pb.Update(state=17)).state is State.INVALID


def test_the_client_imports_nothing_heavy():
    check = "import sys, livecbct.proto; print({'cv2', 'pydantic', 'typer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
