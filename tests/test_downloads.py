"""Downloads, from a server on loopback."""

import hashlib
import random

import pytest

from scenecap.data.downloads import PIECE_BYTES, download
from scenecap.errors import InputError
from tests.serving import serving, zipped

CONTENT = random.Random(0).randbytes(5 * PIECE_BYTES)
ARCHIVE = zipped({"folder/file": CONTENT})
CHECKSUM = f"sha256:{hashlib.sha256(ARCHIVE).hexdigest()}"


def fetch(folder, address, checksum=CHECKSUM, copy=None):
    download(folder / "out", "mine", f"{address}/a.zip", checksum, copy, folder / "cache")
    return (folder / "out/folder/file").read_bytes()


def test_a_broken_download_goes_on_where_it_stopped(tmp_path):
    with serving({"a.zip": ARCHIVE}, most=PIECE_BYTES) as (address, offsets):
        with pytest.raises(InputError, match="the connection failed"):
            fetch(tmp_path, address)
        assert fetch(tmp_path, address) == fetch(tmp_path, address) == CONTENT
    assert offsets == [piece * PIECE_BYTES for piece in range(6)]


@pytest.mark.parametrize(
    ("files", "reason"),
    [({}, "404"), ({"a.zip": b"<html>Moved"}, "a web page"), ({"a.zip": ARCHIVE[1:]}, "checksum")],
)
def test_a_failed_download_says_where_to_put_the_file(files, reason, tmp_path):
    place = tmp_path / "cache/mine/a.zip"
    with serving(files) as (address, _):
        with pytest.raises(InputError, match=f"{reason}.* Put the file at {place}"):
            fetch(tmp_path, address)
        assert not list(place.parent.iterdir())
        place.write_bytes(ARCHIVE)
        assert fetch(tmp_path, address) == CONTENT


def test_a_users_copy_is_checked_and_never_deleted(tmp_path):
    (copy := tmp_path / "copy.zip").write_bytes(ARCHIVE)
    with serving({}) as (address, _):
        with pytest.raises(InputError, match="checksum"):
            fetch(tmp_path, address, "md5:00", copy)
        assert fetch(tmp_path, address, copy=copy) == CONTENT


def test_an_archive_cannot_unpack_outside_its_folder(tmp_path):
    with (
        serving({"a.zip": zipped({"../beside": "x"})}) as (address, _),
        pytest.raises(InputError, match="outside its folder"),
    ):
        fetch(tmp_path, address, None)
    assert not (tmp_path / "beside").exists()
