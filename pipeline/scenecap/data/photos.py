"""Finding photographs, and reading each as a viewer shows it."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from scenecap.errors import InputError

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # replaced by MAX_PIXELS, which has a clearer message

MAX_PIXELS = 250_000_000
MAX_BYTES = 1_000_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF", "PPM")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}


def files_below(folder: Path) -> Iterator[str]:
    """Relative names of visible files, through links, each real folder once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        prefix = os.path.relpath(parent, folder) + "/"
        yield from (prefix.removeprefix("./") + name for name in files if not name.startswith("."))


def printable(name: str) -> str:
    """A file name as text, with any bytes that are not UTF-8 spelled out."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def find_photos(folders: Iterable[Path]) -> dict[str, Path]:
    """Photographs by name: the path below the folder, led by the folder's own if there are many."""
    folders = list(folders)
    photos: dict[str, Path] = {}
    for folder in folders:
        prefix = f"{folder.name}/" if len(folders) > 1 else ""
        for name in files_below(folder):
            if os.path.splitext(name)[1].lower() in SUFFIXES:
                path = folder / name
                if photos.setdefault(printable(prefix + name), path) != path:
                    raise InputError(f"Two image folders are named {folder.name}; rename one.")
    return dict(sorted(photos.items()))


def read_photo(path: Path, enough: int | None = None) -> Image.Image:
    """Upright 8-bit RGB on white, with the full-scale upright size in `info["size"]`.

    A photograph over four times `enough` on its short side is shrunk, to twice that or more.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES // 10**6:,} MB")
        with Image.open(path, formats=FORMATS) as image:
            size = image.size
            if size[0] * size[1] > MAX_PIXELS:
                raise ValueError(f"over {MAX_PIXELS // 10**6} megapixels")
            if enough:
                image.draft(None, (2 * enough, 2 * enough))
            photo = _as_rgb(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).split(" '")[0].strip()
        raise InputError(f"{printable(str(path))}: {reason}") from error
    if (photo.width > photo.height) != (size[0] > size[1]):
        size = size[::-1]
    if enough:
        photo = photo.reduce(max(1, min(photo.size) // (2 * enough)))
    photo.info = {"size": size}
    return photo


def _as_rgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray((np.asarray(image) / white * 255).round().clip(0, 255).astype("u1"))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        try:
            srgb = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
        except ImageCms.PyCMSError:
            pass  # viewers, too, ignore a profile that does not fit the pixels
    return image.convert("RGB")


def try_photo(path: Path, enough: int | None = None) -> Image.Image | InputError:
    try:
        return read_photo(path, enough)
    except InputError as error:
        return error


def likeness(photo: Image.Image) -> bytes:
    """A hash of where brightness rises, shared by copies with the same pixels and most resaves."""
    grey = np.asarray(photo.convert("L").resize((9, 8), Image.Resampling.BOX), int)
    return np.packbits(np.diff(grey) > 0).tobytes()
