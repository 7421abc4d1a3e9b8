"""DICOM series of known content, written the many ways that scanners write them."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from livecbct.calibration import Volume
from livecbct.calibration.geometry.rigid import rigid

PATIENT = "Quixote^Alonso"


def oblique_volume(shape=(6, 20, 24), seed=0):
    random = np.random.default_rng(seed)
    lps_from_index = rigid(random.normal(size=3), random.uniform(-200, 200, 3))
    hu = random.integers(-1000, 3000, shape).astype(np.int16)
    return Volume(hu, lps_from_index @ np.diag([0.6, 0.9, 2.5, 1]))


def decimals(values):
    return [f"{value:.7f}" for value in np.ravel(values)]


def slices_of(volume, series_number=1, intercept=-1024):
    series_uid = uid.generate_uid()
    axes = volume.lps_from_index[:3, :2] / volume.spacing_mm[:2]
    slices = []
    for z, hu in enumerate(volume.hu):
        one = Dataset()
        one.file_meta = FileMetaDataset()
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        one.SOPClassUID, one.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
        one.PatientName, one.SeriesDescription, one.Modality = PATIENT, f"{PATIENT} liver", "CT"
        one.SeriesInstanceUID, one.SeriesNumber = series_uid, series_number
        one.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
        one.ImagePositionPatient = decimals(volume.lps_from_index[:3] @ (0, 0, z, 1))
        one.ImageOrientationPatient = decimals(axes.T)
        one.PixelSpacing = decimals(volume.spacing_mm[1::-1])
        one.Rows, one.Columns = hu.shape
        one.SamplesPerPixel, one.PhotometricInterpretation = 1, "MONOCHROME2"
        one.BitsAllocated, one.BitsStored, one.HighBit, one.PixelRepresentation = 16, 16, 15, 0
        one.RescaleSlope, one.RescaleIntercept = 1, intercept
        one.PixelData = (hu - intercept).astype("<u2").tobytes()
        slices.append(one)
    return slices


def as_enhanced(slices):
    """One multi-frame file with functional groups."""

    def group(**sequences):
        item = Dataset()
        for sequence, (source, *keywords) in sequences.items():
            inner = Dataset()
            for keyword in keywords:
                inner[keyword] = source[keyword]
            setattr(item, sequence, [inner])
        return item

    first = slices[0]
    per_frame = [
        group(
            PlanePositionSequence=(one, "ImagePositionPatient"),
            PixelValueTransformationSequence=(one, "RescaleSlope", "RescaleIntercept"),
        )
        for one in slices
    ]
    shared = group(
        PlaneOrientationSequence=(first, "ImageOrientationPatient"),
        PixelMeasuresSequence=(first, "PixelSpacing"),
    )
    first.PixelData = b"".join(one.PixelData for one in slices)
    del first.ImagePositionPatient, first.ImageOrientationPatient, first.PixelSpacing
    del first.RescaleSlope, first.RescaleIntercept
    first.SOPClassUID, first.NumberOfFrames = uid.EnhancedCTImageStorage, len(slices)
    first.PerFrameFunctionalGroupsSequence = per_frame
    first.SharedFunctionalGroupsSequence = [shared]
    return first


def save(slices, folder, prefix=""):
    """Under names whose order says nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    names = np.random.default_rng(1).permutation(len(slices))
    paths = [folder / f"{prefix}{PATIENT}.{name}" for name in names]
    for one, path in zip(slices, paths, strict=True):
        one.save_as(path, enforce_file_format=True)
    return paths


def assert_same(found, true):
    assert np.array_equal(found.hu, true.hu)
    np.testing.assert_allclose(found.lps_from_index, true.lps_from_index, atol=1e-4)
