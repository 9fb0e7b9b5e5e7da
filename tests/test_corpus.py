"""Caption files, splits, label subsets and words."""

import csv
import io
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from scenecap.data.captions import read_captions
from scenecap.data.corpus import NameIndex, Photo, assemble, check_corpus, labelled
from scenecap.data.text import Vocabulary, tokenize
from scenecap.data.words import read_glove
from scenecap.errors import InputError

TRUTH = {
    "a 1.jpg": ['"Rex", a dog; he runs', "un café ||| 犬"],
    "b.jpg": ['a 12" cat', "<b>=1+1</b>"],
}
PAIRS = [(name, text) for name, texts in TRUTH.items() for text in texts]


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


CSV = table([("image", "caption"), *PAIRS])
FORMS = {
    "plain.csv": CSV,
    "excel.csv": CSV.encode("utf-8-sig"),
    "unicode.txt": table([("Image", "Caption"), *PAIRS], delimiter="\t").encode("utf-16"),
    "mac.csv": CSV.replace("\r\n", "\r"),
    "semicolons.csv": table([("File Name", "DESCRIPTION"), *PAIRS], delimiter=";"),
    "titled.csv": "My photographs, 2024\n\n" + CSV.replace("\r\n", "\n,\n\n"),
    "reordered.csv": table([("id", "text", "file_name"), *((7, t, n) for n, t in PAIRS)]),
    "wide.csv": table([("photo", "caption 1", "caption 2"), *((n, *t) for n, t in TRUTH.items())]),
    "headless.csv": table(PAIRS),
    "broken-lines.csv": CSV.replace("a dog", "a\r\ndog").replace("he runs", "he\rruns"),
    "typed.tsv": "image\tcaption\n"
    + "".join(f"{n}\t{t}\n" for n, t in PAIRS).replace("a dog", "a\rdog"),
    "tokens.txt": "".join(f"{n}#{i}\t{t}\r\n" for i, (n, t) in enumerate(PAIRS)),
    "metadata.jsonl": "".join(json.dumps({"file_name": n, "text": t}) + "\n\n" for n, t in PAIRS),
    "lists.jsonl": "\n".join(json.dumps({"image": n, "captions": t}) for n, t in TRUTH.items()),
    "mapping.json": json.dumps(TRUTH),
    "coco.json": json.dumps(
        {
            "images": [{"id": len(n), "file_name": n} for n in TRUTH],
            "annotations": [{"image_id": len(n), "caption": t + " \n"} for n, t in PAIRS],
        }
    ),
    "karpathy.json": json.dumps(
        {
            "images": [
                {"filename": n, "sentences": [{"raw": x} for x in t]} for n, t in TRUTH.items()
            ]
        }
    ),
}


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {entry.image: entry.captions for entry in read_captions(folder / name)}


@pytest.mark.parametrize("name", FORMS)
def test_every_saved_form_gives_one_result(name, tmp_path):
    assert read(tmp_path, name, FORMS[name]) == TRUTH


def test_a_token_file_survives_a_spreadsheet(tmp_path):
    rows = [(f"{name}#{number}", text) for number, (name, text) in enumerate(PAIRS)]
    for dialect in ({}, {"delimiter": ";"}, {"delimiter": "\t", "quoting": csv.QUOTE_ALL}):
        assert read(tmp_path, "c.txt", table(rows, **dialect)) == TRUTH


def test_an_unquoted_comma_stays_in_its_caption(tmp_path):
    assert read(tmp_path, "c.csv", "image,caption\na.jpg,a dog, a cat\n") == {
        "a.jpg": ["a dog, a cat"]
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption\na.jpg,café\n".encode("cp1252"), "not UTF-8"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a cat\n', "line 3"),
        ('image,caption\na.jpg,"a dog\nb.jpg,a cat"\n', "not closed"),
        ("caption,image\na dog, a cat,a.jpg\n", "line 2"),
        ("image,caption\n,a dog\n", "no photograph is named"),
        ("image,who,what\na.jpg,me,a dog\n", "columns are unclear"),
        ("a.jpg,7,a dog\nb.jpg,8,a cat\n", "columns are unclear"),
        ("image,caption,split\na.jpg,x,train\na.jpg,y,Test\n", "both train and test"),
        ("image,caption\na.jpg," + "word " * 500, "over 2,000 characters"),
        ("image,split\na.jpg,train\n", "columns are unclear"),
        ("a.jpg#0\ta dog\tchecked\n", "columns are unclear"),
        ("image,caption\n", "holds no captions"),
        ("", "columns are unclear"),
        ('{"images": [{"id": 1}]}', "lacks 'filename'"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "captions.csv", content)


def test_names_match_however_they_are_spelled_but_never_another_photograph():
    index = NameIndex(["cats/1.jpg", "cats/Café.JPG", "dogs/2.jpg", "cats/2.jpg"])
    assert index.find("C:\\me\\cats\\1.jpg") == index.find("1") == "cats/1.jpg"
    assert index.find("cafe\u0301.jpg") == "cats/Café.JPG"
    assert index.find("dogs/1.jpg") is None
    with pytest.raises(InputError, match="could be cats/2"):
        index.find("2.jpg")


def add_photos(folder, numbers, captioned=True):
    for number in numbers:
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (24, 24), "u1")).save(
            folder / f"{number}.png"
        )
        if captioned:
            (folder / f"{number}.txt").write_text(f"photograph {number}\n\nanother line")


def test_added_photographs_move_no_split_and_copies_never_straddle_one(tmp_path):
    def splits():
        photos, lost = assemble([tmp_path], [tmp_path], {})
        return {photo.name: photo.split for photo in photos}, lost

    add_photos(tmp_path, range(100))
    before, _ = splits()
    assert min(Counter(before.values())[split] for split in ("val", "test")) >= 4
    add_photos(tmp_path, range(100, 120))
    add_photos(tmp_path, range(120, 150), captioned=False)
    for number in range(100):
        Image.open(tmp_path / f"{number}.png").save(tmp_path / f"copy{number}.bmp")
        if number % 2:
            shutil.copy(tmp_path / f"{number}.txt", tmp_path / f"copy{number}.txt")
    (tmp_path / "broken.jpg").touch()
    after, lost = splits()
    assert before.items() <= after.items() and len(lost) == 1 and "broken.jpg" in lost[0]
    assert all(after[f"copy{number}.bmp"] == after[f"{number}.png"] for number in range(100))
    assert {after[f"{number}.png"] for number in range(120, 150)} == {"train"}


def test_losing_too_many_photographs_stops_the_work():
    with pytest.raises(InputError, match=r"2 of 12 .* a\.jpg"):
        check_corpus([Photo("x", "x")] * 10, ["a.jpg: gone", "b.jpg: gone"], 0.05)


def test_flickr8k_loads_with_its_quirks(data):
    folder = data / "flickr8k"
    lists = {
        s: folder / f"Flickr_8k.{n}Images.txt"
        for s, n in [("train",) * 2, ("val", "dev"), ("test",) * 2]
    }
    photos, lost = assemble([folder / "Flickr8k.token.txt"], [folder / "images"], lists)
    assert Counter(p.split for p in photos) == {
        "train": 6000,
        "val": 1000,
        "test": 1000,
        "unused": 91,
    }
    assert {len(p.captions) for p in photos} == {5} and "2258277193_586949ec62.jpg.1" in lost[0]
    kaggle = read_captions(folder / "captions-kaggle-first-200-images.csv")
    assert [(e.image, e.captions) for e in kaggle] == [(p.name, p.captions) for p in photos[:200]]


def test_real_coco_and_karpathy_files_load(data):
    coco, sample = data / "coco-tiny", data / "karpathy-sample"
    photos, lost = assemble(
        [coco / "annotations/captions_train2017.json"], [coco / "train2017"], {}
    )
    assert not lost and len(photos) == 50 and all(len(p.captions) >= 5 for p in photos)
    photos, lost = assemble([sample / "dataset_coco_testing.json"], [sample], {})
    known = {photo.id: photo for photo in photos}
    assert not lost and (known["391895"].split, known["184613"].split) == ("test", "val")
    assert known["384029"].split == "train" and known["391895"].captions[0].endswith("dirt road.")


def test_smaller_label_subsets_lie_within_larger_ones():
    photos = [Photo(str(n), str(n), "train", ["x"] * (n < 1000)) for n in range(1200)]
    one, five = (labelled(photos, percent, seed=0) for percent in (1, 5))
    assert (len(one), len(five)) == (10, 50) and one == five[:10]
    assert labelled(photos[::-1], 5, 0) == five != labelled(photos, 5, 1)


@pytest.mark.parametrize(
    "text", ["a dog's t-shirt", "ein größeres café", "कुत्ता दौड़ता है", "犬が走る"]
)
def test_words_keep_every_letter(text):
    vocabulary = Vocabulary.count([text], 1)
    assert vocabulary.decode(vocabulary.encode(text.upper().replace("SS", "ß") + "!")) == text
    assert len(tokenize(text)) >= 3


def test_real_glove_rows_are_found(data):
    path = data / "glove" / "glove.6B.50d.subset.txt"
    word, *numbers = path.read_text().splitlines()[100].split()
    vectors = read_glove(path, ["not-a-word", word])
    assert (
        vectors[1] == pytest.approx(np.array(numbers, float), abs=1e-6) and vectors[0].std() > 0.2
    )
