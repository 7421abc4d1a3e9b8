from itertools import product
from typing import get_args

import numpy as np
import pytest
import torch

from livecbct.calibration.geometry import fields
from livecbct.export.exporter import export_model
from livecbct.export.networks import compact_grids as grids
from livecbct.export.networks.checkpoints import Checkpoint
from livecbct.export.networks.compact_padreg import CompactPADReg
from livecbct.export.networks.compact_prior import ElasticPrior
from livecbct.export.networks.compact_uscorunet import CompactUSCorUNet
from livecbct.export.networks.force_law import ForceLaw, Physics


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def strain_px(cells):
    """A uniform compression of a 64 px image, at the centres of that many cells."""
    depth_px = (torch.arange(cells) + 0.5) * 64 / cells
    return torch.stack(
        (torch.full((cells, cells), 1.5), 0.1 * depth_px[:, None].expand(-1, cells))
    )[None]


@pytest.mark.parametrize("step", [1, 2])
def test_correlation_equals_shifted_products(step):
    target, moving = torch.randn(2, 3, 5, 7), torch.randn(2, 3, 5 * step, 7 * step)
    padded = torch.nn.functional.pad(moving, (2,) * 4)
    plain = [
        (target * padded[..., dy : dy + 5 * step : step, dx : dx + 7 * step : step]).sum(1)
        for dy, dx in product(range(5), repeat=2)
    ]
    assert torch.allclose(grids.correlate(target, moving, 2), torch.stack(plain, 1), atol=1e-5)


def test_a_coarse_field_warps_as_the_full_one_does_in_opencv():
    image = grids.blur(torch.rand(1, 1, 64, 64), 2)
    full_px = strain_px(64)[0].permute(1, 2, 0).contiguous().numpy()
    warped = grids.warp(image, strain_px(8), padding="border")[0, 0].numpy()
    assert np.abs(warped - fields.warp(image[0, 0].numpy(), full_px)).max() < 2e-3


def test_the_prior_fills_a_hole_in_the_evidence():
    truth_px, weight = strain_px(16), torch.ones(1, 2, 16, 16)
    weight[..., 6:10, 6:10] = 0
    solve = ElasticPrior(1, iterations=200)
    solved_px = solve(0 * truth_px, torch.zeros(1, 1, 1, 1), weight * truth_px, weight, None)
    assert (solved_px - truth_px).abs().max() < 0.02


def test_any_size_gives_a_vector_for_each_pixel():
    assert CompactUSCorUNet()(*torch.rand(2, 1, 1, 100, 141)).shape == (1, 2, 100, 141)


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, value) for name, f in Physics.model_fields.items() for value in get_args(f.annotation)],
)
def test_every_ablation_is_still_at_equal_forces_unless_it_ignores_them(name, value):
    network = CompactPADReg(Physics(**{name: value}))
    forces_n = torch.tensor([[0.0, 0], [3, 3], [1, 6]])
    field_px, stiffness_px = network(*torch.rand(2, 3, 1, 64, 64), forces_n)
    assert stiffness_px.isfinite().all()
    assert field_px.flatten(1).any(1).tolist() == [value == "direct"] * 2 + [True]


@pytest.mark.parametrize(
    ("term", "expected"),
    [("normalised_root", 0.5**0.5), ("normalised", 0.5), ("root", 2), ("difference", 4)],
)
def test_force_terms_follow_the_paper(term, expected):
    values = ForceLaw(Physics(force_term=term)).term(torch.tensor([[2.0, 6], [6, 2]]))
    assert values.ravel().tolist() == pytest.approx([expected, -expected])


def test_the_control_without_force_exports_as_any_padreg(tmp_path):
    physics = Physics(fusion="none", law="direct")
    checkpoint = Checkpoint("padreg", "compact", CompactPADReg(physics), physics)
    model, _ = export_model(checkpoint, tmp_path / "control.onnx", (128, 128))
    assert "forces_n" in model.graph.inputs
