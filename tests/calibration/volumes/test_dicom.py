import locale
import shutil
import zipfile

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate

from livecbct.calibration import SeriesChoiceError, Volume, read_volume, write_volume
from livecbct.errors import InputError
from support.dicom import as_enhanced, assert_same, decimals, oblique_volume, save, slices_of

TRUE = oblique_volume()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "Quixote"


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        read_volume(source, **options)
    assert "Quixote" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("seed", range(4))
def test_any_orientation_and_file_order_agree_with_simpleitk(folder, seed):
    true = oblique_volume(seed=seed)
    save(slices_of(true), folder)
    found = read_volume(folder)
    assert_same(found, true)
    peer = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    expected = peer.TransformIndexToPhysicalPoint((20, 3, 5))
    np.testing.assert_allclose(found.lps_from_index[:3] @ (20, 3, 5, 1), expected, atol=1e-3)
    assert found.hu.dtype == np.int16 and not found.hu.flags.writeable
    assert "Quixote" in found.description and "Quixote" not in repr(found)


def test_gantry_tilt_is_kept_as_a_shear(folder):
    tilted = Volume(
        TRUE.hu, TRUE.lps_from_index @ (np.eye(4) + np.outer([0, 1, 0, 0], [0, 0, 1, 0]))
    )
    save(slices_of(tilted), folder)
    assert_same(read_volume(folder), tilted)


def test_each_slice_has_its_own_rescaling(folder):
    slices = slices_of(TRUE)
    slices[3].RescaleSlope, slices[3].RescaleIntercept = 0.5, -512.25
    slices[4].RescaleSlope = 20
    save(slices, folder)
    expected = TRUE.hu.astype(np.float32)
    expected[3], expected[4] = expected[3] / 2 - 0.25, (expected[4] + 1024) * 20 - 1024
    assert np.array_equal(read_volume(folder).hu, expected)


def test_large_unsigned_values_do_not_wrap(folder):
    slices = slices_of(TRUE)
    for one, hu in zip(slices, TRUE.hu, strict=True):
        one.RescaleIntercept, one.PixelData = -32000, (hu + np.int32(32000)).astype("<u2").tobytes()
    save(slices, folder)
    assert_same(read_volume(folder), TRUE)


def test_twelve_signed_bits_under_an_overlay(folder):
    slices = slices_of(TRUE, intercept=1000)
    for one in slices:
        one.BitsStored, one.HighBit, one.PixelRepresentation = 12, 11, 1
        one.PixelData = (np.frombuffer(one.PixelData, "<u2") & 0x0FFF | 0x4000).tobytes()
    save(slices, folder)
    assert_same(read_volume(folder), TRUE)


def recode(one, syntax):
    stored = np.frombuffer(one.PixelData, "<u2").reshape(one.Rows, one.Columns)
    if syntax == uid.RLELossless:
        return one.compress(syntax, encoding_plugin="pydicom")
    if syntax == uid.JPEGLSLossless:
        one.PixelData = encapsulate([imagecodecs.jpegls_encode(stored)], fragments_per_frame=2)
    elif syntax == uid.ExplicitVRBigEndian:
        one.PixelData = stored.astype(">u2").tobytes()
    one.file_meta.TransferSyntaxUID = syntax
    return None


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_transfer_syntaxes(folder, syntax):
    slices = slices_of(TRUE)
    for one in slices:
        recode(one, syntax)
    last = save(slices, folder)[-1]
    assert_same(read_volume(folder), TRUE)
    last.write_bytes(last.read_bytes()[:-100])
    assert "cut short" in refusal(folder)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
@pytest.mark.parametrize("signed", [False, True])
def test_compression_by_another_library(folder, tmp_path, compressor, signed):
    slices = slices_of(TRUE, intercept=0 if signed else -1024)
    for one in slices:
        stored = np.frombuffer(one.PixelData, "<i2" if signed else "<u2").reshape(20, 24)
        image, path = SimpleITK.GetImageFromArray(stored), str(tmp_path / "one.dcm")
        SimpleITK.WriteImage(image, path, True, compressor=compressor)
        encoded = pydicom.dcmread(path)
        assert encoded.file_meta.TransferSyntaxUID.is_compressed
        one.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID
        one["PixelData"], one.PixelRepresentation = encoded["PixelData"], int(signed)
    save(slices, folder)
    assert_same(read_volume(folder), TRUE)


@pytest.fixture
def kept_locale():
    """SimpleITK's DICOM writer leaves the process in the C locale, which makes text ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.mark.usefixtures("kept_locale")
def test_a_series_and_a_multi_frame_file_written_by_simpleitk(folder):
    folder.mkdir()
    write_volume(TRUE, folder.with_suffix(".mha"))
    image, writer = SimpleITK.ReadImage(folder.with_suffix(".mha")), SimpleITK.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for z, one in enumerate(slices_of(TRUE)):
        plane = image[:, :, z]
        plane.SetMetaData("0008|0060", "CT")
        plane.SetMetaData("0020|000e", "1.2.3")
        plane.SetMetaData("0020|0032", "\\".join(map(str, one.ImagePositionPatient)))
        plane.SetMetaData("0020|0037", "\\".join(map(str, one.ImageOrientationPatient)))
        writer.SetFileName(folder / f"{z}.dcm")
        writer.Execute(plane)
    assert_same(read_volume(folder), TRUE)
    positive = Volume(TRUE.hu + 1000, TRUE.lps_from_index)
    SimpleITK.WriteImage(SimpleITK.Cast(image + 1000, SimpleITK.sitkUInt16), folder / "all.dcm")
    assert_same(read_volume(folder / "all.dcm"), positive)


@pytest.mark.parametrize("has_meta", [False, True])
def test_files_with_no_preamble(folder, has_meta):
    folder.mkdir()
    for z, one in enumerate(slices_of(TRUE)):
        if not has_meta:
            del one.file_meta
        one.save_as(folder / str(z), implicit_vr=not has_meta, little_endian=True)
    assert_same(read_volume(folder), TRUE)


@pytest.mark.parametrize("compressed", [False, True])
def test_one_multi_frame_file_in_any_order(folder, compressed):
    slices = slices_of(TRUE)
    enhanced = as_enhanced([slices[z] for z in (5, 3, 4, 0, 2, 1)])
    if compressed:
        enhanced.compress(uid.RLELossless, encoding_plugin="pydicom")
    (path,) = save([enhanced], folder)
    assert_same(read_volume(path), TRUE)
    assert_same(read_volume(shutil.make_archive(folder, "zip", folder)), TRUE)


def test_a_zip_of_nested_folders_among_other_files(folder):
    paths = save(slices_of(TRUE), folder / "a" / "b")
    scout, dose, report = slices_of(oblique_volume(seed=9), series_number=2)[:3]
    scout.ImageType, dose.Modality = ["ORIGINAL", "PRIMARY", "LOCALIZER"], "RTDOSE"
    report.SOPClassUID = uid.XRayRadiationDoseSRStorage
    del report.PixelData, report.Rows
    save([scout, dose, report], folder)
    shutil.copy(paths[2], folder / "copy of a slice")
    (folder / "notes.txt").write_text("NDims is a word")
    (folder / "._resource").write_bytes(b"\0\5\x16\7" + bytes(200))
    (folder / "empty").touch()
    (folder / "misnamed.dcm").write_text("not a slice")
    (folder / "broken.gz").write_bytes(b"\x1f\x8b not really")
    assert_same(read_volume(folder), TRUE)
    with open(shutil.make_archive(folder, "zip", folder), "rb") as upload:  # noqa: PTH123
        assert_same(read_volume(upload), TRUE)
        assert not upload.closed


def test_several_series_are_listed_and_one_can_be_chosen(folder):
    other = oblique_volume((4, 10, 10), seed=2)
    second = slices_of(other, series_number=7)
    save(slices_of(TRUE), folder)
    save(second, folder, "x")
    message = refusal(folder)
    assert "several series" in message and "2: CT, 4 slices of 10x10, series number 7" in message
    assert_same(read_volume(folder, series=1), TRUE)
    assert_same(read_volume(folder, series=second[0].SeriesInstanceUID), other)
    with pytest.raises(SeriesChoiceError, match="no such series") as caught:
        read_volume(folder, series=3)
    assert [value for value, _ in caught.value.choices] == ["1", "2"]


def test_two_scans_under_one_series_are_never_mixed(folder):
    first, second = slices_of(TRUE), slices_of(Volume(TRUE.hu + 1, TRUE.lps_from_index))
    for one in second:
        one.SeriesInstanceUID = first[0].SeriesInstanceUID
    save(first + second, folder)
    assert "two different slices" in refusal(folder)
    for number, one in enumerate(first + second):
        one.AcquisitionNumber = number // len(first)
    save(first + second, folder)
    assert "several series" in refusal(folder)
    assert_same(read_volume(folder, series=1), TRUE)


def test_a_missing_slice_is_named(folder):
    save(slices_of(TRUE), folder)[2].unlink()
    assert "gap of 5.00 mm after slice 2" in refusal(folder)


@pytest.mark.parametrize("keep", [0, 100, 140, 400, 700, -1])
def test_a_half_copied_last_slice_is_noticed(folder, keep):
    last = save(slices_of(TRUE), folder)[-1]
    last.write_bytes(last.read_bytes()[:keep])
    last.rename(last.with_name("last.dcm"))
    assert "cut short" in refusal(folder)


@pytest.mark.parametrize(
    ("keyword", "value", "cause"),
    [
        ("ImagePositionPatient", None, "no geometry"),
        ("PixelSpacing", None, "no geometry"),
        ("PixelSpacing", [0.9, 0.7], "differ in orientation or pixel spacing"),
        ("ImageOrientationPatient", [1, 0, 0, 0, 1, 0], "differ in orientation"),
        ("ImagePositionPatient", decimals(TRUE.lps_from_index[:3] @ (0, 0, 5.3, 1)), "unevenly"),
        ("ImagePositionPatient", decimals(TRUE.lps_from_index[:3] @ (2, 0, 5, 1)), "shifted"),
        ("RescaleIntercept", None, "RescaleIntercept"),
        ("Rows", 10, "differ in size"),
    ],
)
def test_one_odd_slice_is_refused(folder, keyword, value, cause):
    slices = slices_of(TRUE)
    setattr(slices[-1], keyword, value)
    save(slices, folder)
    assert cause in refusal(folder)


def test_no_geometry_one_slice_nothing_and_too_much(folder, tmp_path):
    slices = slices_of(TRUE)
    assert "more than one slice" in refusal(save(slices, folder)[0])
    assert "limit of 100 voxels" in refusal(folder, max_voxels=100)
    for one in slices:
        del one.PixelSpacing
    save(slices, folder)
    assert "no geometry: there is no PixelSpacing" in refusal(folder)
    assert "No such file" in refusal(folder / "absent")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    assert "no volume was found" in refusal(tmp_path / "empty.zip")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_damage_gives_a_refusal_or_a_volume(folder):
    path = save(slices_of(TRUE), folder)[0]
    clean, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(clean, np.uint8).copy()
        damaged[random.integers(132, 800, 3)] = random.integers(0, 256, 3)
        path.write_bytes(damaged.tobytes())
        try:
            assert read_volume(folder).hu.shape[1:] == TRUE.hu.shape[1:]
        except InputError as error:
            refused += "Quixote" not in str(error)
    assert refused > 20


def test_real_series(shared):
    cbct = read_volume(shared / "data/cbct-varian-catphan/High quality head.zip")
    assert cbct.hu.shape == (64, 512, 512) and cbct.hu.min() == -1000
    np.testing.assert_allclose(cbct.spacing_mm, (0.48828, 0.48828, 2.5), atol=1e-4)
    folder = shared / "data/totalseg-ct/example_ct_dicom"
    peer = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    assert np.array_equal(read_volume(folder).hu, SimpleITK.GetArrayViewFromImage(peer))
