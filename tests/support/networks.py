"""The costly files of the export tests, each made once in a run."""

import runpy
from functools import cache

import pytest

from livecbct.runtime.inference.contract import Model


@pytest.fixture(scope="session")
def authors_checkpoint(shared, tmp_path_factory):
    """The path of a stand-in in the authors' format, for which their outputs are known."""
    import torch

    state_dict = runpy.run_path(str(shared / "reference/stand_in_checkpoint.py"))["state_dict"]

    @cache
    def write(kind):
        path = tmp_path_factory.mktemp("authors") / f"{kind}.pth.tar"
        torch.save({"epoch": 1, "state_dict": state_dict(kind)}, path)
        return path

    return write


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A network at 256x256: the shipped model, or the published form with random weights."""
    import torch

    from livecbct.export.exporter import export_model
    from livecbct.export.networks.checkpoints import Checkpoint, build_network

    @cache
    def export(kind, form):
        if form == "compact":
            return Model.load(kind)
        torch.manual_seed(0)
        network = build_network(kind, form)
        for name, weights in network.named_parameters():
            if name.startswith("head"):
                torch.nn.init.normal_(weights, std=0.01)
        path = tmp_path_factory.mktemp("exported") / f"{kind}.onnx"
        return export_model(Checkpoint(kind, form, network), path).model

    return export
