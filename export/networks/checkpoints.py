"""Building the four networks, and storing their weights. Loading is strict and runs no code."""

import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from pydantic import JsonValue, ValidationError
from torch import Tensor, nn

from ...errors import InputError
from ...files import replacing
from ...runtime.inference.contract import Form, Kind
from ...settings import Settings
from .compact_padreg import CompactPADReg
from .compact_uscorunet import CompactUSCorUNet
from .force_law import Physics
from .published_keys import UNUSED, published_key
from .published_padreg import PublishedPADReg
from .published_uscorunet import PublishedUSCorUNet

VERSION = 1
VERSION_KEY = "livecbct_checkpoint"


def build_network(kind: Kind, form: Form, physics: Physics | None = None) -> nn.Module:
    """An untrained network. `physics` matters to PADReg alone."""
    if kind == "uscorunet":
        return CompactUSCorUNet() if form == "compact" else PublishedUSCorUNet()
    return (CompactPADReg if form == "compact" else PublishedPADReg)(physics or Physics())


@dataclass(frozen=True)
class Checkpoint:
    """`provenance` goes into exports. `training`, of tensors and plain values, resumes a run."""

    kind: Kind
    form: Form
    network: nn.Module
    physics: Physics = field(default_factory=Physics)
    provenance: dict[str, JsonValue] = field(default_factory=dict)
    training: dict[str, Any] | None = None


class _Header(Settings):
    kind: Kind
    form: Form
    physics: Physics
    provenance: dict[str, JsonValue]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    header = _Header(**{name: getattr(checkpoint, name) for name in _Header.model_fields})
    weights = checkpoint.network.state_dict()
    stored = {VERSION_KEY: VERSION, "weights": weights, "training": checkpoint.training}
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(stored | header.model_dump(), file)


def load_checkpoint(path: Path, kind: Kind | None = None) -> Checkpoint:
    """Read our checkpoint or the authors', on the CPU and in eval mode. It must be of `kind`."""
    try:
        stored = _read(path)
        checkpoint = _ours(stored) if VERSION_KEY in stored else _authors(stored, kind)
        if kind not in (None, checkpoint.kind):
            raise InputError(f"it holds {checkpoint.kind}, not {kind}")
    except InputError as error:
        raise InputError(f"checkpoint {path.name}: {error}") from error
    checkpoint.network.eval()
    return checkpoint


def _read(path: Path) -> Mapping[Any, Any]:
    # The authors store scores as numpy numbers, under numpy 1's module name or numpy 2's.
    makers = {"scalar": np.float64(0).__reduce__()[0], "_reconstruct": np.ones(1).__reduce__()[0]}
    numbers: list[Any] = [
        *(
            (maker, f"numpy.{core}.multiarray.{name}")
            for name, maker in makers.items()
            for core in ("core", "_core")
        ),
        np.ndarray,
        np.dtype,
        *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    ]
    with path.open("rb") as file, torch.serialization.safe_globals(numbers):
        try:
            stored = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged file can raise nearly anything.
            if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
                raise InputError(
                    "it holds Python objects, and loading those could run code; "
                    "save only the network's state_dict"
                ) from None
            raise InputError("it is truncated, damaged or not a PyTorch checkpoint") from error
    if not isinstance(stored, Mapping):
        raise InputError(f"it holds a {type(stored).__name__}, not a state_dict")
    return stored


def _ours(stored: Mapping[Any, Any]) -> Checkpoint:
    if stored[VERSION_KEY] != VERSION:
        raise InputError(
            f"it has version {stored[VERSION_KEY]}, and this livecbct reads {VERSION}; upgrade it"
        )
    try:
        header = _Header.model_validate({name: stored.get(name) for name in _Header.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"it is damaged at {first['loc']}: {first['msg']}") from None
    network = build_network(header.kind, header.form, header.physics)
    _fill(network, stored.get("weights", {}), {key: key for key in network.state_dict()})
    return Checkpoint(network=network, training=stored.get("training"), **dict(header))


def _authors(stored: Mapping[Any, Any], expected: Kind | None) -> Checkpoint:
    wrapped = (stored[key] for key in ("model", "state_dict") if isinstance(stored.get(key), dict))
    weights = {str(key).removeprefix("module."): v for key, v in next(wrapped, stored).items()}
    marks: dict[Kind, str] = {"padreg": "transformer.", "uscorunet": "corr_enc."}
    seen = (kind for kind, mark in marks.items() if any(key.startswith(mark) for key in weights))
    kind = next(seen, expected)
    if kind is None:
        raise InputError(f"it holds none of {', '.join(get_args(Kind))}")
    network = build_network(kind, "published")
    used = {key: value for key, value in weights.items() if key not in UNUSED[kind]}
    _fill(network, used, {published_key(kind, key): key for key in network.state_dict()})
    return Checkpoint(kind, "published", network, provenance={"source": "the authors' format"})


def _fill(network: nn.Module, weights: Mapping[str, Any], our_key: Mapping[str, str]) -> None:
    """Load every weight or none, naming what differs by the file's own keys."""
    own = network.state_dict()
    shared = {key: weights[key] for key in our_key if key in weights}
    tensors = {key: value for key, value in shared.items() if isinstance(value, Tensor)}
    faults: dict[str, Collection[str]] = {
        "missing": [key for key in our_key if key not in weights],
        "unexpected": [key for key in weights if key not in our_key],
        "not a tensor": shared.keys() - tensors.keys(),
        "of the wrong shape": [
            f"{key} is {list(value.shape)}, not {list(own[our_key[key]].shape)}"
            for key, value in tensors.items()
            if value.shape != own[our_key[key]].shape
        ],
        "of the wrong type": [
            f"{key} is {value.dtype}"
            for key, value in tensors.items()
            if value.is_floating_point() != own[our_key[key]].is_floating_point()
        ],
        "not finite": [key for key, value in tensors.items() if not value.isfinite().all()],
    }
    report = [
        f"{len(keys)} {fault} ({'; '.join(sorted(keys)[:3])}{'; ...' * (len(keys) > 3)})"
        for fault, keys in faults.items()
        if keys
    ]
    if report:
        raise InputError(f"its weights do not fit the network: {', '.join(report)}")
    network.load_state_dict({our_key[key]: value for key, value in tensors.items()})
