"""Photographs as users bring them."""

import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from scenecap.data.photos import find_photos, read_photo
from scenecap.errors import InputError


def picture():
    """Red on the left, grey on the right."""
    image = Image.new("RGB", (64, 32), (128, 128, 128))
    image.paste((255, 0, 0), (0, 0, 32, 32))
    return image


def turned(path):
    (exif := Image.Exif())[0x0112] = 6
    picture().rotate(90, expand=True).save(path, exif=exif.tobytes())


def clear(path):
    image = picture().convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 32, 32))
    image.save(path)


RED, GREY = (255, 0, 0), (128, 128, 128)
FILES = {
    "plain.png": (picture().save, RED),
    "UPPER.JPG": (picture().save, RED),
    "web.webp": (picture().save, RED),
    "phone.HEIC": (picture().save, RED),
    "grey.jpg": (picture().convert("L").save, (76, 76, 76)),
    "palette.png": (picture().quantize(4).save, RED),
    "cmyk.jpg": (picture().convert("CMYK").save, RED),
    "deep.png": (
        Image.fromarray(np.asarray(picture().convert("L")).astype("u2") * 257).save,
        (76, 76, 76),
    ),
    "deep.tiff": (
        Image.fromarray(np.asarray(picture().convert("L")).astype("u2") * 257).save,
        (76, 76, 76),
    ),
    "clear.png": (clear, (255, 255, 255)),
    "turned.jpg": (turned, RED),
    "turned.heic": (turned, RED),
}


@pytest.mark.parametrize("name", FILES)
def test_a_photograph_is_read_as_a_viewer_shows_it(name, tmp_path):
    save, left = FILES[name]
    save(tmp_path / name)
    photo = read_photo(find_photos([tmp_path])[name])
    assert (photo.mode, photo.size, photo.info["size"]) == ("RGB", (64, 32), (64, 32))
    assert photo.getpixel((8, 16)) + photo.getpixel((56, 16)) == pytest.approx(left + GREY, abs=8)


def test_a_large_photograph_is_shrunk_but_remembers_its_size(tmp_path):
    picture().resize((8000, 4000)).save(tmp_path / "large.jpg")
    photo = read_photo(tmp_path / "large.jpg", enough=200)
    assert photo.info["size"] == (8000, 4000) and 400 <= photo.height < 800


def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path):
    picture().save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="over 250 megapixels"):
        read_photo(path)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.heic", "cut.webp"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_photograph_is_named(name, share, tmp_path):
    Image.effect_noise((200, 200), 60).convert("RGB").save(path := tmp_path / name)
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match=name):
        read_photo(path)


def test_photographs_are_found_under_any_name_and_clutter_is_not(tmp_path):
    wanted = ["a b/ü $(x) 'q'\n.png", "deep/er/犬.JPEG", os.fsdecode(b"\xff.png")]
    for name in [*wanted, "__MACOSX/x.jpg", "._x.jpg", ".cache/y.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    found = find_photos([tmp_path])
    assert set(found.values()) == {tmp_path / name for name in wanted}
    assert "\\xff.png" in found
