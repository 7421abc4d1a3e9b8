import cv2
import numpy as np
import pytest

from livecbct.calibration.geometry import fields
from livecbct.drivers.phantom import PLATE, SCENARIOS, Moment, Phantom, gel
from livecbct.drivers.phantom.elasticity import Mesh
from livecbct.drivers.phantom.tissues import FIXED_BONE, MOVING_BONE

STEP_MM = 0.5
SECTION_MM = fields.pixel_grid(240, 320) * STEP_MM + np.float32((-80, 0))


def moved(phantom, moment):
    """The field over the section, and the tissue now at each place."""
    field_mm = phantom.at(moment).in_section_mm(SECTION_MM)
    return field_mm, phantom.anatomy.tissue_at(*cv2.split(SECTION_MM + field_mm))


def test_the_elements_compress_a_wide_layer_as_theory_says():
    x_mm, y_mm = np.meshgrid(np.arange(201.0), np.arange(11.0), indexing="ij")
    solve = Mesh(np.dstack((x_mm + 0.3 * y_mm, y_mm)), y_mm == 10).solver(np.full((200, 10), 0.01))
    loads = np.zeros((201, 11, 2))
    loads[:, 0, 1] = 1e-3
    confined_mpa = 0.01 * (1 - 0.4) / ((1 + 0.4) * (1 - 2 * 0.4))
    assert solve(loads)[100, 0, 1] == pytest.approx(10 * 1e-3 / confined_mpa, rel=1e-3)


def test_light_contact_leaves_the_body_as_the_cbct_shows_it(phantom):
    assert np.abs(moved(phantom, Moment(x_mm=9))[0]).max() < 1e-4


@pytest.mark.parametrize("press_mm", [3, 15])
def test_the_skin_follows_the_probe(phantom, press_mm):
    truth = phantom.at(Moment(press_mm))
    tip_mm = truth.lps_from_probe[None, None, :3, 3]
    assert truth.field_mm(tip_mm)[0, 0, 1] == pytest.approx(-press_mm, abs=0.15)


def test_force_rises_ever_faster_and_is_zero_in_the_air(phantom):
    forces_n = [phantom.at(Moment(press_mm)).force_n for press_mm in range(0, 16, 3)]
    assert (np.diff(forces_n) > 0).all() and (np.diff(forces_n, 2) > 0).all()
    assert phantom.at(Moment(-3)).force_n == 0


def test_breathing_moves_the_organs_at_constant_force(phantom):
    out, held_in = Moment(3), Moment(3, breath_mm=8)
    assert phantom.at(held_in).force_n == pytest.approx(phantom.at(out).force_n, abs=0.1)
    assert fields.length(moved(phantom, held_in)[0] - moved(phantom, out)[0]).max() > 7


def test_the_spine_stays_and_a_rib_moves_in_one_piece(phantom):
    field_mm, tissue = moved(phantom, Moment(12, x_mm=28, breath_mm=4))
    assert fields.length(field_mm)[np.isin(tissue, FIXED_BONE)].max() < 0.05
    rib = np.isin(tissue, MOVING_BONE) & (np.abs(SECTION_MM[..., 0] - 36) < 16)
    assert fields.length(field_mm)[rib].min() > 4
    now_mm, rest_mm = SECTION_MM[rib][::9], (SECTION_MM + field_mm)[rib][::9]
    apart_mm = [np.linalg.norm(points - points[:, None], axis=-1) for points in (now_mm, rest_mm)]
    assert np.abs(apart_mm[0] - apart_mm[1]).max() < 0.35


def test_no_scenario_folds_the_tissue(phantom):
    moments = {
        scenario.moment_at(time_s)
        for scenario in SCENARIOS.values()
        for time_s in (*scenario.starts_s, 2, 6)
    }
    for moment in moments:
        assert fields.jacobian_determinant(moved(phantom, moment)[0] / STEP_MM).min() > 0.4


@pytest.mark.parametrize("lump", [False, True])
def test_strain_under_the_plate_shows_stiffness_alone(lump):
    field_mm, _ = moved(Phantom(gel(lump), PLATE), Moment(4))
    strain = np.gradient(field_mm[..., 1], STEP_MM, axis=0)
    if lump:
        assert strain[70:82, 154:166].mean() < 0.65 * strain[70:82, 110:120].mean()
    else:
        seen = strain[12:128, 110:210]
        assert np.abs(seen / np.median(seen) - 1).max() < 0.2
