"""The authors' names for our parameters: substitutions, applied in order."""

import re

from ...runtime.inference.contract import Kind

RENAMES: dict[Kind, list[tuple[str, str]]] = {
    "uscorunet": [
        (r"unit(\d)\.conv", r"conv\1"),
        (r"unit(\d)\.norm", r"gn\1"),
        (r"^mix\.entry\.conv", "fuse_corr.0"),
        (r"^mix\.entry\.norm", "fuse_corr.1"),
        (r"^mix\.res\.0", "fuse_corr.3"),
        (r"^mix\.res\.1", "fuse_corr.4"),
        (r"^ups\.", "up"),
        (r"grow\.conv", "up"),
        (r"grow\.norm", "gn"),
        (r"join\.entry\.conv", "fuse"),
        (r"join\.entry\.norm", "fuse_gn"),
        (r"join\.", ""),
        (r"^deepest", "context.4"),
        (r"\.0\.entry", ".stem.0"),
        (r"\.0\.res\.0", ".stem.1"),
        (r"^(context|matching)\.(\d)", r"\1.down\2"),
        (r"entry", "down"),
        (r"norm", "gn"),
        (r"^context\.", ""),
        (r"^matching", "corr_enc"),
    ],
    "padreg": [
        (r"^encoder", "transformer"),
        (r"patches", "patch_embed.proj"),
        (r"patch_norm", "patch_embed.norm"),
        (r"norms\.", "norm"),
        (r"merges\.(\d)", r"layers.\1.downsample"),
        (r"stages\.(\d)\.(\d)\.(qkv|proj|offset)", r"stages.\1.\2.attn.\3"),
        (r"stages\.(\d)", r"layers.\1.blocks"),
        (r"offset_bias", "relative_position_bias_table"),
        (r"offset_index", "relative_position_index"),
        (r"\.fc", ".mlp.fc"),
        (r"^decoder\.(\d)\.0", r"up\1.conv1"),
        (r"^decoder\.(\d)\.1", r"up\1.conv2"),
        (r"^half_skip", "c1"),
        (r"^full_skip", "c2"),
        (r"^head", "reg_head.0"),
        (r"^fusion", "frc_emb"),
    ],
}
# In the authors' checkpoints, but with no part in the field.
UNUSED: dict[Kind, set[str]] = {
    "uscorunet": set(),
    "padreg": {"spatial_trans.grid", "stiff2flow.x10", "stiff2flow.x11"},
}


def published_key(kind: Kind, key: str) -> str:
    for pattern, replacement in RENAMES[kind]:
        key = re.sub(pattern, replacement, key)
    return key
