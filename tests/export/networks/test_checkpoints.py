import os
from functools import cache

import numpy as np
import pytest
import torch

from livecbct.errors import InputError
from livecbct.export.networks import checkpoints
from livecbct.export.networks.checkpoints import (
    Checkpoint,
    build_network,
    load_checkpoint,
    save_checkpoint,
)
from livecbct.export.networks.force_law import Physics
from livecbct.export.networks.published_keys import UNUSED, published_key

published = cache(lambda kind: build_network(kind, "published"))


@pytest.fixture
def weights(monkeypatch):
    """The authors' keys, with every tensor a view of one number, so that files stay small."""
    monkeypatch.setattr(checkpoints, "build_network", lambda kind, form: published(kind))
    return {
        published_key("uscorunet", key): torch.tensor(index / 1000).expand(value.shape)
        for index, (key, value) in enumerate(published("uscorunet").state_dict().items())
    }


def loaded(stored, folder, kind="uscorunet", **options):
    torch.save(stored, folder / "best.pth", **options)
    return load_checkpoint(folder / "best.pth", kind)


@pytest.mark.parametrize("kind", ["uscorunet", "padreg"])
def test_keys_and_shapes_are_the_published_ones(shared, kind):
    rows = map(str.split, (shared / f"reference/{kind}_keys.tsv").read_text().splitlines())
    assert {key: shape for key, shape in rows if key not in UNUSED[kind]} == {
        published_key(kind, key): "x".join(map(str, value.shape))
        for key, value in published(kind).state_dict().items()
    }


@pytest.mark.parametrize(
    ("wrapper", "prefix", "zipped"),
    [(None, "", True), ("model", "module.", True), ("state_dict", "", False)],
)
def test_authors_layouts(weights, tmp_path, wrapper, prefix, zipped):
    stored = {prefix + key: value + len(prefix) + zipped for key, value in weights.items()}
    if wrapper:
        stored = {
            wrapper: stored,
            "epoch": 3,
            "best_dsc": np.float64(0.9),
            "dice": np.ones(3),
            "optimizer": {},
        }
    network = loaded(stored, tmp_path, None, _use_new_zipfile_serialization=zipped).network
    assert (network.head_f10.bias == weights["head_f10.bias"] + len(prefix) + zipped).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head_f01.bias": None}, r"1 missing \(head_f01.bias\)"),
        ({"extra.weight": torch.ones(1)}, r"1 unexpected \(extra.weight\)"),
        ({"head_f01.bias": torch.ones(3)}, r"head_f01.bias is \[3\], not \[2\]"),
        ({"head_f01.bias": torch.ones(2, dtype=torch.int8)}, "head_f01.bias is torch.int8"),
        ({"head_f01.bias": torch.tensor([0, torch.nan])}, r"1 not finite \(head_f01.bias\)"),
        ({"head_f01.bias": "text"}, "1 not a tensor"),
    ],
)
def test_differences_are_named(weights, tmp_path, change, message):
    stored = {key: value for key, value in (weights | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        loaded(stored, tmp_path)


def test_other_network_is_refused(weights, tmp_path):
    with pytest.raises(InputError, match="holds uscorunet, not padreg"):
        loaded(weights, tmp_path, "padreg")


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_truncated_file_is_refused(weights, tmp_path, share):
    path = tmp_path / "cut.pth"
    torch.save(weights, path)
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match="truncated"):
        load_checkpoint(path)


def test_no_code_is_run(tmp_path):
    class Hook:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="could run code"):
        loaded({"model": Hook()}, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_our_checkpoint_round_trips_and_a_newer_one_is_refused(tmp_path):
    physics, path = Physics(fusion="add", law="quadratic"), tmp_path / "ours.pt"
    network = build_network("padreg", "compact", physics)
    training = {"step": 7, "moments": torch.arange(3)}
    save_checkpoint(path, Checkpoint("padreg", "compact", network, physics, {"seed": 1}, training))
    back = load_checkpoint(path, "padreg")
    assert (back.form, back.physics, back.provenance) == ("compact", physics, {"seed": 1})
    torch.testing.assert_close(back.training, training)
    torch.testing.assert_close(back.network.state_dict(), network.state_dict())
    with pytest.raises(InputError, match="version 2"):
        loaded(torch.load(path) | {checkpoints.VERSION_KEY: 2}, tmp_path, "padreg")
