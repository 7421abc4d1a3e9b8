import shutil
from queue import SimpleQueue

import numpy as np
import pytest

from livecbct.calibration import Volume, write_volume
from livecbct.errors import InputError
from livecbct.proto import pb
from livecbct.runtime.server import uploads
from support.waiting import wait_until


def volume(seed=0, shape=(6, 7, 8)):
    hu = np.random.default_rng(seed).integers(-1000, 2000, shape, np.int16)
    return Volume(hu, np.diag([0.5, 0.5, 2, 1]))


def chunk(data=b"", total_bytes=None, file_index=0):
    header = None if total_bytes is None else pb.VolumeHeader(total_bytes=total_bytes)
    return pb.VolumeChunk(header=header, data=data, file_index=file_index)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_volume_over_4_mib_arrives_nameless_and_leaves_no_file(daemon, client, tmp_path, suffix):
    path, progress = tmp_path / f"Doe_Jane{suffix}", []
    sent = volume(shape=(48, 256, 256))
    write_volume(sent, path)
    reply = client.load_volume(path, progress=lambda *step: progress.append(step))
    assert reply.volume.size == [256, 256, 48]
    assert np.array_equal(daemon.volume.hu, sent.hu)
    assert len(progress) > 4 and progress[-1] == (path.stat().st_size,) * 2
    assert "Doe" not in str(daemon.upload_path) and not daemon.upload_path.parent.exists()


@pytest.mark.parametrize("zipped", [False, True])
def test_several_series_are_offered_and_one_is_chosen(daemon, client, tmp_path, zipped):
    path = tmp_path / "study"
    write_volume(volume(1), path / "a.nrrd")
    write_volume(volume(2), path / "later" / "b.nrrd")
    (path / "empty").touch()
    if zipped:
        path = shutil.make_archive(path, "zip", path)
    offer = client.load_volume(path)
    assert not offer.HasField("volume") and len(offer.series) == 2
    client.load_volume(path, offer.series[1].key)
    assert np.array_equal(daemon.volume.hu, volume(2).hu)


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    "header",
    [
        "ObjectType = Image\nNDims = 3\nDimSize = 4 4 4\nElementSpacing = 1 1 1\nOffset = 0 0 0\n"
        "TransformMatrix = 1 0 0 0 1 0 0 0 1\nElementType = MET_SHORT\nElementDataFile = {}\n",
        "NRRD0004\ntype: short\ndimension: 3\nspace: left-posterior-superior\nsizes: 4 4 4\n"
        "space directions: (1,0,0) (0,1,0) (0,0,1)\nspace origin: (0,0,0)\nendian: little\n"
        "encoding: raw\ndata file: {}\n\n",
    ],
    ids=["mha", "nrrd"],
)
def test_a_header_cannot_name_a_file_of_the_daemons(client, tmp_path, header, alone):
    private = tmp_path / "private.raw"
    private.write_bytes(bytes(range(128)))
    data = header.format(private).encode()
    others = [] if alone else [chunk(b"notes", file_index=1)]
    with pytest.raises(InputError, match="another file"):
        client.upload([chunk(data, len(data) + 5 * len(others)), *others])


@pytest.mark.parametrize(
    "chunks, cause",
    [
        ([], "header"),
        ([chunk(b"abc")], "header"),
        ([chunk(total_bytes=21_000_000)], "upload limit of 20 MB"),
        ([chunk(b"abc", 2)], "longer"),
        ([chunk(b"abc", 5)], "2 bytes early"),
        ([chunk(b"a", 2), chunk(b"b", file_index=2)], "file_index"),
        ([chunk(b"abc", 3)], "no volume was found"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(client, chunks, cause):
    with pytest.raises(InputError, match=cause):
        client.upload(chunks)


def test_files_are_limited(client, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_FILES", 2)
    with pytest.raises(InputError, match="at most 2 files"):
        client.upload([chunk(b"a", 3, file_index=index) for index in range(3)])


@pytest.mark.parametrize("name, cause", [("no", "no file"), ("", "empty"), ("a.MHD", "zip")])
def test_the_client_names_what_it_cannot_send(client, tmp_path, name, cause):
    if name == "a.MHD":
        (tmp_path / name).write_text("NDims = 3")
    with pytest.raises(InputError, match=cause):
        client.load_volume(tmp_path / name)


def test_one_upload_at_a_time_and_a_stalled_one_gives_way(client, stub, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write_volume(volume(), tmp_path / "v.nrrd")
    chunks = SimpleQueue()
    chunks.put(chunk(b"a", 100))
    stalled = stub.LoadVolume.future(iter(chunks.get, None))
    wait_until(lambda: list(tmp_path.glob("livecbct-*/00000")))
    with pytest.raises(InputError, match="another volume"):
        client.load_volume(tmp_path / "v.nrrd")
    monkeypatch.setattr(uploads, "STALLED_S", 0)
    assert client.load_volume(tmp_path / "v.nrrd").volume.size == [8, 7, 6]
    wait_until(stalled.done)
    chunks.put(None)
    assert not list(tmp_path.glob("livecbct-*"))
