"""Outside files: fetched resumably, checked, and unpacked inside their own folder."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests

from scenecap.errors import InputError
from scenecap.progress import progress

ATTEMPTS, TIMEOUT_SECONDS, PIECE_BYTES = 4, 60, 2**16


def _fetch_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if reply.status_code == requests.codes.range_not_satisfiable:
            return
        reply.raise_for_status()
        if "text/html" in reply.headers.get("Content-Type", ""):
            raise requests.HTTPError("the server sent a web page instead")
        have = have if reply.status_code == requests.codes.partial_content else 0
        total = have + int(reply.headers.get("Content-Length", 0))
        bar = progress(None, partial.stem, initial=have, total=total, unit="B", unit_scale=True)
        with bar, partial.open("ab" if have else "wb") as file:
            for piece in reply.iter_content(PIECE_BYTES):
                bar.update(file.write(piece))


def _fetch(url: str, partial: Path) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return _fetch_rest(url, partial)
        except requests.RequestException as error:
            if attempt == ATTEMPTS or isinstance(error, requests.HTTPError):
                raise


def _matches(file: Path, checksum: str | None) -> bool:
    if not checksum:
        return True
    algorithm, expected = checksum.split(":")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest() == expected


def unpack(archive: Path, out: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        for name in members.namelist():
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise InputError(f"{archive} would unpack {name} outside its folder.")
        for member in progress(members.infolist(), f"Unpacking {archive.name}"):
            members.extract(member, out)


def download(
    out: Path, name: str, url: str, checksum: str | None, copy: Path | None, cache: Path
) -> None:
    """From `copy`, from `cache/name/`, or from `url` into that folder. A zip is unpacked."""
    file_name = PurePosixPath(urlsplit(url).path).name
    kept = cache / name / file_name
    file = copy.expanduser() if copy else kept
    by_hand = f"Put the file at {kept.resolve()}, or name your copy in downloads.{name}.copy."
    if not file.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        file = kept.with_name(f"{file_name}.part")
        try:
            _fetch(url, file)
        except requests.RequestException as error:
            reason = error if isinstance(error, requests.HTTPError) else "the connection failed"
            raise InputError(
                f"{file_name} cannot be had from {url}: {reason}. {by_hand}"
            ) from error
    fetched = file.suffix == ".part" and not copy
    try:
        if not _matches(file, checksum):
            raise zipfile.BadZipFile(f"its checksum is not {checksum}")
        if file_name.endswith(".zip"):
            unpack(file, out)
        else:
            shutil.copyfile(file, out / file_name)
    except (zipfile.BadZipFile, zlib.error) as error:
        if fetched:
            file.unlink()
        raise InputError(
            f"{url if fetched else file} is not {file_name}: {error}. {by_hand}"
        ) from error
    if fetched:
        file.rename(kept)
