"""The standard caption metrics, for one system or many, with Java started once."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from scenecap.data.captions import MAX_CAPTION_CHARACTERS, read_captions, read_text
from scenecap.data.cider import CiderD
from scenecap.errors import InputError, reading, some
from scenecap.evaluation import java, paraphrases
from scenecap.requirements import check_java


@dataclass
class Scores:
    """`metrics` are times 100, and None where not computed."""

    metrics: dict[str, float | None]
    cider_by_image: list[float]


def read_results(path: Path) -> dict[str, str]:
    """A COCO results file: a JSON list of `image_id` and `caption`."""
    with reading(path, "a COCO results file, a JSON list of image_id and caption"):
        rows = [
            (str(row["image_id"]), row["caption"].strip()) for row in json.loads(read_text(path))
        ]
    if repeated := [key for key, count in Counter(key for key, _ in rows).items() if count > 1]:
        raise InputError(f"{path} has more than one caption for the ids {some(repeated)}.")
    if long := [key for key, caption in rows if len(caption) > MAX_CAPTION_CHARACTERS]:
        raise InputError(f"{path}: over {MAX_CAPTION_CHARACTERS:,} characters for {some(long)}.")
    return dict(rows)


def score_systems(
    systems: Sequence[Mapping[str, str]],
    references: Mapping[str, Sequence[str]],
    spice: Path | None = None,
) -> Iterator[Scores]:
    """Score each system's captions on the images of `references`."""
    if len(references) < 2:
        raise InputError(
            "Scores need two images or more. CIDEr weighs a phrase by how few of the images' "
            "references hold it, so on one image every weight, and the score, is zero."
        )
    check_java(8 if spice else None)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        aside = stack.enter_context(ThreadPoolExecutor(1))
        table = aside.submit(paraphrases.read_table, java.PARAPHRASES)
        written = [[system[image] for image in references] for system in systems]
        tokens = java.ptb_tokenize(chain(*references.values(), *written))
        words = java.meteor_words(tokens.values())
        paraphrases.write_usable(scratch / "paraphrases.gz", table.result(), words)
        del table  # 300 MB
        meteor = stack.enter_context(closing(java.Meteor(scratch / "paraphrases.gz")))
        truth = [[tokens[text] for text in own] for own in references.values()]
        cider = CiderD([[line.split() for line in own] for own in truth])
        for captions in written:
            lines = [tokens[text] for text in captions]
            pairs = list(zip(lines, truth, strict=True))
            aligned = aside.submit(meteor.score, pairs)
            standard = dict(enumerate(truth)), {index: [line] for index, line in enumerate(lines)}
            by_image = cider.score([line.split() for line in lines])
            bleu, _ = Bleu(4).compute_score(*standard, verbose=0)
            rouge, _ = Rouge().compute_score(*standard)
            values = {f"bleu{order}": value for order, value in enumerate(bleu, 1)}
            values |= {"cider": by_image.mean(), "meteor": aligned.result(), "rouge_l": rouge}
            values["spice"] = java.spice(pairs, spice, scratch) if spice else None
            metrics = {k: None if v is None else 100 * float(v) for k, v in values.items()}
            yield Scores(metrics, (100 * by_image).tolist())


def score_files(
    results: Path, references: Path, spice: Path | None = None, subset: bool = False
) -> dict[str, float | None]:
    """Score a results file against any caption file; if that has splits, against the splits
    that the results touch. With `subset`, images that the results lack are left out."""
    captions, entries = read_results(results), read_captions(references)
    by_key = {entry.image: entry for entry in entries} | {e.id: e for e in entries if e.id}
    if unknown := [key for key in captions if key not in by_key or not by_key[key].captions]:
        raise InputError(f"{references} has no reference for the ids {some(unknown)}.")
    answered, splits = (
        {getattr(by_key[key], name) for key in captions} for name in ("image", "split")
    )
    missing = [
        entry.id or entry.image
        for entry in entries
        if entry.captions and entry.split in splits and entry.image not in answered
    ]
    if missing and not subset:
        raise InputError(
            f"{results} has no caption for the ids {some(missing)}. "
            "To score only the images that it has, pass --subset."
        )
    (scores,) = score_systems([captions], {key: by_key[key].captions for key in captions}, spice)
    return scores.metrics
