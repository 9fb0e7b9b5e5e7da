"""Caption files in the forms that people keep them, read into one list of entries."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenecap.data.photos import SUFFIXES, files_below, printable
from scenecap.data.text import tidy
from scenecap.errors import InputError, reading, some

MAX_FILE_BYTES = 1_000_000_000
MAX_CAPTION_CHARACTERS = 2_000
TITLE_LINES = 20

IMAGE_COLUMNS = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath", "file"),
    *("path", "image", "img", "photo", "photograph", "picture", "imageid", "name", "id"),
)
CAPTION_COLUMN = re.compile(
    r"(image)?(caption|text|sentence|description|comment|alttext|alt|raw)s?\d*"
)
SPLITS = {
    "train": "train",
    "training": "train",
    "restval": "train",
    "test": "test",
    "testing": "test",
}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")
CAPTION_NUMBER = re.compile(r"#\d+$")
TOKEN_LINE = re.compile(r"(.+?\.\w+)#\d+(?:\s(.*))?", re.DOTALL)


@dataclass
class Entry:
    """`id` is what a results file calls the image, where that is not its name."""

    image: str
    captions: list[str]
    split: str | None = None
    id: str | None = None


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6:,} MB, the most for text.")
    data = path.read_bytes()
    with reading(path, "text"):
        return data.decode(json.detect_encoding(data))


def read_captions(path: Path) -> list[Entry]:
    """One entry for each image named in a file, or in a folder of `.txt` files."""
    merged: dict[str, Entry] = {}
    with reading(path, "a caption file"):
        for entry in _sidecars(path) if path.is_dir() else _entries(path):
            captions = list(filter(None, map(tidy, entry.captions)))
            if any(len(caption) > MAX_CAPTION_CHARACTERS for caption in captions):
                raise InputError(
                    f"{path}: a caption of {entry.image} is over {MAX_CAPTION_CHARACTERS:,} "
                    "characters long. Shorten it, or look for an unclosed quotation mark."
                )
            if entry.split and entry.split.strip().lower() not in SPLITS:
                raise InputError(
                    f"{path}: {entry.image} has the split {entry.split!r}; use train, val or test."
                )
            split = SPLITS[entry.split.strip().lower()] if entry.split else None
            known = merged.setdefault(entry.image, Entry(entry.image, [], split, entry.id))
            if split and known.split not in (None, split):
                raise InputError(f"{path}: {entry.image} is in both {known.split} and {split}.")
            known.split = known.split or split
            known.captions += captions
    if not any(entry.captions for entry in merged.values()):
        raise InputError(f"{path} holds no captions.")
    return list(merged.values())


def _lines(text: str) -> list[str]:
    """Not `splitlines`, which also breaks at characters that a caption may hold."""
    return [line for line in re.split(r"\r?\n" if "\n" in text else r"\r", text) if line.strip()]


def _sidecars(folder: Path) -> Iterator[Entry]:
    for name in sorted(files_below(folder)):
        if name.lower().endswith(".txt"):
            yield Entry(printable(name[:-4]), _lines(read_text(folder / name)))


def _entries(path: Path) -> Iterable[Entry]:
    text = read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*\[?\s*\{\s*"', text):
        return _from_json(text)
    lines = _lines(text)
    tokens = [TOKEN_LINE.fullmatch(line.strip()) for line in lines]
    first = next((index for index, match in enumerate(tokens[:TITLE_LINES]) if match), None)
    more_columns = all("\t" in (match[2] or "") for match in tokens if match)
    if first is None or more_columns or _names_photo(lines[first].split(",")[0]):
        return _from_table(text)
    if None in tokens[first:]:
        line = lines[tokens.index(None, first)]
        raise ValueError(f"the line {line[:60]!r} does not begin like 'photo.jpg#0'.")
    return (Entry(match[1], [match[2] or ""]) for match in tokens if match)


def _from_json(text: str) -> Iterable[Entry]:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        data = [json.loads(line) for line in _lines(text)]
    if isinstance(data, list):
        return map(_from_record, data)
    if "annotations" in data:
        names = {image["id"]: image.get("file_name") for image in data.get("images", [])}
        return (
            Entry(names.get(key := row["image_id"]) or str(key), [row["caption"]], id=str(key))
            for row in data["annotations"]
        )
    if "images" in data:
        return (
            Entry(
                "/".join(filter(None, [image.get("filepath"), image["filename"]])),
                [line.get("raw") or " ".join(line["tokens"]) for line in image["sentences"]],
                image.get("split"),
                str(image["cocoid"]) if "cocoid" in image else None,
            )
            for image in data["images"]
        )
    if _has_columns(data):
        return [_from_record(data)]
    return (_from_record({"image": name, "caption": captions}) for name, captions in data.items())


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def _has_columns(columns: Iterable[str]) -> bool:
    names = set(map(_plain, columns))
    return bool(names & set(IMAGE_COLUMNS)) and any(map(CAPTION_COLUMN.fullmatch, names))


def _names_photo(cell: str) -> bool:
    return Path(CAPTION_NUMBER.sub("", cell.strip())).suffix.lower() in SUFFIXES


def _from_record(record: Mapping[str, Any]) -> Entry:
    fields = {_plain(key): value for key, value in record.items() if value is not None}
    names = [str(fields[column]).strip() for column in IMAGE_COLUMNS if column in fields]
    if not any(names):
        raise ValueError(f"no photograph is named in {str(dict(record))[:100]}.")
    captions = [
        str(caption)
        for column, value in fields.items()
        if CAPTION_COLUMN.fullmatch(column)
        for caption in (value if isinstance(value, list) else [value])
    ]
    photo = next(filter(_names_photo, names), "")
    name = CAPTION_NUMBER.sub("", photo) or next(filter(None, names))
    return Entry(name, captions, fields.get("split"))


def _from_table(text: str) -> Iterator[Entry]:
    lines = io.StringIO(text, newline="\n" if "\n" in text else "").readlines()
    start, separator, header = _find_header(lines)
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    if separator in "\t|" and not _is_quoted(lines[start:], separator):
        rows = csv.reader(
            (line.replace("\r", " ") for line in lines[start:]),
            delimiter=separator,
            quoting=csv.QUOTE_NONE,
        )
    try:
        for row in rows:
            if not "".join(row).strip() or list(map(_plain, row)) == header:
                continue
            if "".join(row[len(header) :]).strip():
                if not CAPTION_COLUMN.fullmatch(header[-1]):
                    raise csv.Error("it has more cells than the header")
                # An unquoted last caption held the separator: take it as it was typed.
                typed = lines[start + rows.line_num - 1].split(separator, len(header) - 1)[-1]
                row = [*row[: len(header) - 1], typed]
            cells = list(zip(header, row, strict=False))
            captions = [cell for column, cell in cells if CAPTION_COLUMN.fullmatch(column)]
            others = {
                column: cell for column, cell in cells if not CAPTION_COLUMN.fullmatch(column)
            }
            if any(
                _names_photo(line.split(separator)[0]) for line in "".join(captions).split("\n")[1:]
            ):
                raise csv.Error("a quotation mark above it is not closed")
            yield _from_record({**others, "caption": captions})
    except csv.Error as error:
        raise ValueError(
            f"line {start + rows.line_num} cannot be read ({error}). "
            'Put a caption in "quotes", and double any inside it.'
        ) from error


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Tab-separated files come both ways: quoted by a spreadsheet, or with quotes as text."""
    try:
        rows = csv.reader(lines, delimiter=separator, strict=True)
        return not any(separator in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first row of data, the separator and the column names."""
    above: dict[str, list[str]] = {}
    for index, line in enumerate(lines[:TITLE_LINES]):
        for separator in "\t,;|":
            cells = next(csv.reader([line.replace("\r", "")], delimiter=separator), [])
            if _has_columns(cells):
                return index + 1, separator, list(map(_plain, cells))
        if cut := re.match(r'"?(.+?\.\w+)(?:#\d+)?"? *([\t,;|])', line):
            if not _names_photo(cut[1]):
                continue
            separator = cut[2]
            columns = above.get(separator, [])
            rows = filter(None, csv.reader(lines[index : index + 3], delimiter=separator))
            # A caption may hold commas, but not after its first word in every row.
            extra = (len(r) > 2 and (separator != "," or " " not in r[1].strip()) for r in rows)
            if len(columns) > 2 or "split" in map(_plain, columns) or all(extra):
                break
            return index, separator, ["image", "caption"]
        if line.strip():
            above = {separator: line.split(separator) for separator in "\t,;|"}
    raise ValueError(
        "its columns are unclear. Name them image and caption in a header row; it begins "
        f"{some([repr(line.strip()[:60]) for line in lines[:1]]) or 'with nothing'}."
    )


def read_names(path: Path) -> list[str]:
    """A list of photographs, one a line."""
    return [line.strip() for line in _lines(read_text(path))]
