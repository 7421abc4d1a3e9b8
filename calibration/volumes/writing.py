"""Volumes, slices and fields as files that 3D Slicer opens in the right place."""

from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...files import replacing
from .volume import Volume

_SUFFIXES = (".nrrd", ".mha", ".nii", ".nii.gz")


def write_volume(volume: Volume, path: Path | str, compress: bool = False) -> None:
    """The suffix picks the format: .nrrd, .mha, .nii or .nii.gz."""
    write_image(volume.hu, volume.lps_from_index, path, compress)


def write_image(
    values: Array, lps_from_index: Array, path: Path | str, compress: bool = False
) -> None:
    """Write scalars `[z, y, x]`, or LPS vectors `[z, y, x, 3]`. A slice has one z."""
    import SimpleITK

    path = Path(path)
    if not path.name.endswith(_SUFFIXES):
        raise InputError(f"a volume's file name must end in one of {', '.join(_SUFFIXES)}")
    spacing_mm = np.linalg.norm(lps_from_index[:3, :3], axis=0)
    directions = lps_from_index[:3, :3] / spacing_mm
    sheared = np.abs(directions.T @ directions - np.eye(3)).max() > 1e-4
    if sheared and not path.name.endswith((".nrrd", ".mha")):
        raise InputError("this grid is sheared, which NIfTI readers lose; write .nrrd or .mha")
    image = SimpleITK.GetImageFromArray(values, isVector=values.ndim == 4)
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection(directions.ravel().tolist())
    image.SetOrigin(lps_from_index[:3, 3].tolist())
    with replacing(path) as scratch:
        try:
            SimpleITK.WriteImage(image, str(scratch), compress)
        except RuntimeError:
            raise InputError("the volume could not be written; is the disk full?") from None
