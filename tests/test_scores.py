"""Metrics, intervals and table files."""

import json
import os
import random
import subprocess
from contextlib import closing

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from scenecap.data.cider import CiderD
from scenecap.errors import InputError
from scenecap.evaluation import java, paraphrases
from scenecap.evaluation.formats import read_table, write_table
from scenecap.evaluation.intervals import paired_interval
from scenecap.evaluation.metrics import score_files, score_systems

RIGHT = {
    "fakecap": [57.9400, 40.4391, 27.8536, 19.0829, 59.9791, 19.5255, 39.6253, None],
    "karpathy-test": [80.6379, 65.5135, 51.4027, 39.7588, 131.0554, 28.7587, 58.4436, None],
}


@pytest.mark.parametrize("name", RIGHT)
def test_published_results_get_their_published_scores(name, data):
    files = [data / "metrics" / f"{name}.{part}.json" for part in ("results", "references")]
    hostile = os.environ | {
        "JAVA_TOOL_OPTIONS": "-Duser.language=de -Duser.country=DE",
        "LC_ALL": "C",
    }
    scores = json.loads(
        subprocess.check_output(["scenecap", "score", *files, "--json"], env=hostile)
    )
    assert list(scores) == [
        "bleu1",
        "bleu2",
        "bleu3",
        "bleu4",
        "cider",
        "meteor",
        "rouge_l",
        "spice",
    ]
    assert list(scores.values()) == pytest.approx(RIGHT[name], abs=1e-4)


def test_meteor_scores_alike_with_the_whole_paraphrase_table(tmp_path):
    # Each pair matches by a paraphrase, some through words that only METEOR's own splitting gives.
    pairs = [
        ("the u.s. flag", ["the united states flag"]),
        ("a well-known man", ["a famous man"]),
        ("a number of people", ["several people", "naïve ones"]),
    ]
    table = paraphrases.read_table(java.PARAPHRASES)
    lines = [line for caption, references in pairs for line in (caption, *references)]
    paraphrases.write_usable(tmp_path / "cut.gz", table, java.meteor_words(lines))
    paraphrases.write_usable(tmp_path / "none.gz", table, [])

    def scores(file):
        with closing(java.Meteor(file)) as meteor:
            return np.array([meteor.score([pair]) for pair in pairs])

    whole = scores(java.PARAPHRASES)
    assert (scores(tmp_path / "cut.gz") == whole).all()
    assert (scores(tmp_path / "none.gz") < whole).all()


@pytest.mark.parametrize("seed", range(8))
def test_our_cider_equals_pycocoevalcaps(seed):
    rng = random.Random(seed)

    def line():
        return rng.choices("abcdefgh", range(8, 0, -1), k=rng.randint(0, 3 + 2 * seed))

    references = [[line() for _ in range(rng.randint(1, 6))] for _ in range(30)]
    candidates = [[*line(), *["unseen"] * rng.randint(0, 2)] for _ in references]
    _, expected = Cider().compute_score(
        {i: list(map(" ".join, own)) for i, own in enumerate(references)},
        {i: [" ".join(own)] for i, own in enumerate(candidates)},
    )
    cider = CiderD(references)
    assert cider.score(candidates) == pytest.approx(expected, abs=1e-9)
    assert cider.score(candidates, np.tile(np.arange(30), (30, 1))).diagonal() == pytest.approx(
        expected
    )


def test_awkward_captions_stay_on_their_images_and_keep_their_letters():
    texts = [
        "a dog\rruns",
        "a cat\nsits ||| down",
        'a "café", naïve',
        "собака бежит",
        "犬が走る",
        "x\u2028y\x85z",
    ]
    tokens = java.ptb_tokenize([*texts, "", "..."])
    assert [*tokens.values()] == [
        *(
            "a dog runs",
            "a cat sits down",
            "a café naïve",
            "собака бежит",
            "犬 が 走 る",
            "x y z",
            "",
            "",
        )
    ]
    same = dict(enumerate(texts))
    perfect, silent = score_systems(
        [same, dict.fromkeys(same, "")], {k: [v, "!"] for k, v in same.items()}
    )
    assert [perfect.metrics["bleu1"], perfect.metrics["meteor"]] == pytest.approx([100, 100])
    assert silent.metrics["meteor"] == silent.metrics["cider"] == 0


@pytest.mark.parametrize(
    ("ids", "subset", "message"),
    [
        ([1], True, "on one image every weight"),
        ([1, 2, 2, 3], False, "more than one caption for the ids 2"),
        ([1, 2, 3, 9], False, "no reference for the ids 9"),
        ([1, 2], False, "no caption for the ids 3"),
    ],
)
def test_faulty_results_are_explained(ids, subset, message, tmp_path):
    results, references = tmp_path / "results.json", tmp_path / "references.json"
    results.write_text(json.dumps([{"image_id": i, "caption": "a dog"} for i in ids]))
    references.write_text(
        json.dumps({"annotations": [{"image_id": i, "caption": "a"} for i in (1, 2, 3)]})
    )
    with pytest.raises(InputError, match=message):
        score_files(results, references, subset=subset)


def test_spice_without_its_jars_says_so(tmp_path):
    with pytest.raises(InputError, match=r"stanford-corenlp-3\.6\.0-models\.jar"):
        java.check_spice(tmp_path, tmp_path)


def test_intervals_are_paired_and_cover_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        control = rng.normal(50, 40, (1, 300))
        _, low, high = paired_interval(control + rng.normal(1, 5, (1, 300)), control)
        covered += low < 1 < high
        assert high - low < 1.5  # unpaired, it would be 13 wide
    assert 180 <= covered <= 198


def test_seeds_that_disagree_widen_the_interval():
    mean, low, high = paired_interval(
        np.array([[4.0], [-2], [1]]).repeat(500, 1), np.zeros((1, 500))
    )
    assert mean == pytest.approx(1) and low < 0 < high


def test_users_text_stays_text_in_every_table_format(tmp_path):
    row = {
        "dataset": "=cmd|<b>",
        "variant": r"a_b & \input{x}|",
        "cider": -1.234,
        "spice": None,
        "test_images": 2,
    }
    write_table(tmp_path / "t.csv", [row], "50% $")
    assert [*read_table(tmp_path / "t.csv")[0].values()] == [
        "'=cmd|<b>",
        row["variant"],
        "-1.23",
        "",
        "2",
    ]
    assert r"a\_b \& \textbackslash{}input\{x\}" in (tmp_path / "t.tex").read_text()
    assert r"\|\<b\>" in (tmp_path / "t.md").read_text()
