"""The shipped models, through `Registrar`, on the reference benchmark that training never sees."""

import runpy
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from livecbct.runtime import Registrar
from livecbct.runtime.inference.contract import SHIPPED


@pytest.fixture(scope="module")
def bench(shared):
    names = runpy.run_path(str(shared / "bench/pairs.py"))
    # Both sets of pairs come from the same clips, so decode each once.
    names["make_pairs"].__globals__["read_frames"] = cache(names["read_frames"])
    known, real = list(names["make_pairs"]()), list(names["real_pairs"]())
    return SimpleNamespace(**names, known=known, real=real)


@cache
def estimator(kind):
    registrar = Registrar(kind)
    return lambda *inputs: registrar.register(*inputs).field_px


@pytest.fixture(scope="module")
def known_errors_px(bench):
    return bench.score(estimator("uscorunet"), bench.known), bench.score(bench.dis, bench.known)


@pytest.fixture(scope="module")
def real_motion(bench):
    return bench.real_score(estimator("uscorunet"), bench.real)


@pytest.fixture(scope="module")
def large_presses(bench):
    return [pair for pair in bench.known if pair.level == "large"]


@pytest.mark.parametrize("level", ["small", "medium", "large", "all"])
def test_uscorunet_is_no_worse_than_dis(known_errors_px, level):
    ours, dis = known_errors_px
    assert ours[level] <= dis[level]


def test_uscorunet_halves_the_best_peers_error(known_errors_px):
    assert known_errors_px[0]["all"] <= 0.45


@pytest.mark.parametrize(
    ("measure", "least", "most"), [("ncc", 0.95, 1), ("residual", 0, 0.9), ("folded", 0, 0.05)]
)
def test_uscorunet_on_real_motion(real_motion, measure, least, most):
    assert least <= real_motion[measure] <= most


@pytest.mark.parametrize(("gain", "most_px"), [(1, 0.05), (0.7, 0.2), (1.3, 0.2)])
def test_gain_alone_is_not_motion(bench, large_presses, gain, most_px):
    lengths_px = []
    for frame in (pair.moving for pair in large_presses[::2]):
        brighter = np.rint(frame * gain).clip(0, 255).astype(np.uint8)
        lengths_px.append(np.linalg.norm(estimator("uscorunet")(frame, brighter), axis=2).mean())
    assert np.mean(lengths_px) <= most_px


@pytest.fixture(scope="module")
def padreg_fields(large_presses):
    return [(p, estimator("padreg")(p.moving, p.target, p.forces_n)) for p in large_presses]


def test_padreg_error_under_large_presses(padreg_fields):
    errors_px = [np.linalg.norm(f - p.field_px, axis=2)[p.scored].mean() for p, f in padreg_fields]
    assert np.mean(errors_px) <= 1.5


def test_padreg_discrepancy_rate_is_that_of_the_true_field(padreg_fields):
    ours, true = 100 * np.mean(
        [
            [
                (field[..., 1] * np.diff(pair.forces_n) < 0).mean()
                for field in (found, pair.field_px)
            ]
            for pair, found in padreg_fields
        ],
        axis=0,
    )
    assert abs(ours - true) <= 1


@pytest.mark.parametrize("kind", ["uscorunet", "padreg"])
def test_shipped_file_is_small(kind):
    assert (SHIPPED / f"{kind}.onnx").stat().st_size <= 5_000_000
