"""pycocoevalcap's Java programs, called so that no caption or locale can derail them, and so
that nothing is written beside them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import pycocoevalcap
import regex
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from scenecap.data.text import UNSPACED, tidy
from scenecap.errors import InputError

JARS = Path(next(iter(pycocoevalcap.__path__)))
METEOR = JARS / "meteor" / "meteor-1.5.jar"
PARAPHRASES = JARS / "meteor" / "data" / "paraphrase-en.gz"
JAVA = ["java", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
Pairs = Sequence[tuple[str, Sequence[str]]]
"""Tokenized captions, each with its references."""


def _run(name: str, arguments: Sequence[str | Path], text: str = "", cwd: str | None = None) -> str:
    done = subprocess.run([*JAVA, *arguments], input=text.encode(), capture_output=True, cwd=cwd)
    if done.returncode:
        raise InputError(f"{name} failed: {done.stderr.decode(errors='replace')[-600:]}")
    return done.stdout.decode()


def ptb_tokenize(captions: Iterable[str]) -> dict[str, str]:
    """Each distinct caption's standard tokens, in lower case and without punctuation."""
    distinct, ignored = list(dict.fromkeys(captions)), {*PUNCTUATIONS, "|"}
    spaced = regex.compile(UNSPACED)
    text = "".join(spaced.sub(r" \g<0> ", tidy(line)).replace("|", " ") + "\n" for line in distinct)
    program = ["-cp", str(JARS / "tokenizer" / STANFORD_CORENLP_3_4_1_JAR)]
    program += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    lines = _run("The tokenizer", [*program, "-options", "untokenizable=noneKeep"], text).split(
        "\n"
    )
    return {
        caption: " ".join(word for word in line.split(" ") if word and word not in ignored)
        for caption, line in zip(distinct, lines[:-1], strict=True)
    }


def meteor_words(lines: Iterable[str]) -> set[str]:
    """The words of tokenized captions once METEOR has split them further, as at hyphens."""
    distinct = set(lines)
    plain = set(filter(regex.compile("[a-z ]*").fullmatch, distinct))
    program = ["-cp", str(METEOR), "edu.cmu.meteor.util.Normalizer", "en", "true"]
    others = _run("METEOR", program, "".join(line + "\n" for line in distinct - plain))
    return {word for line in (*plain, others.lower()) for word in line.split()}


class Meteor:
    """One METEOR 1.5 process for any number of systems. It loads while the caller works on."""

    def __init__(self, paraphrases: Path) -> None:
        command = [*JAVA, "-Xmn100M", "-Xms1G", "-Xmx2G", "-jar", str(METEOR), "-", "-", "-stdio"]
        command += ["-l", "en", "-norm", "-a", str(paraphrases)]
        self._java = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self._statistics: dict[str, str] = {}

    def _ask(self, lines: Sequence[str], answers: int) -> list[str]:
        def send() -> None:
            assert self._java.stdin
            self._java.stdin.writelines(line + "\n" for line in lines)
            self._java.stdin.flush()

        assert self._java.stdout
        with ThreadPoolExecutor(1) as writer:
            writer.submit(send)
            replies = [self._java.stdout.readline().strip() for _ in range(answers)]
        if not all(replies):
            raise InputError("METEOR stopped. It needs Java and 2 GB of memory.")
        return replies

    def score(self, pairs: Pairs) -> float:
        lines = [" ||| ".join(["SCORE", *references, caption]) for caption, references in pairs]
        new = [line for line in lines if line not in self._statistics]
        self._statistics.update(zip(new, self._ask(new, len(new)), strict=True))
        request = " ||| ".join(["EVAL", *map(self._statistics.__getitem__, lines)])
        return float(self._ask([request], len(lines) + 1)[-1])

    def close(self) -> None:
        self._java.kill()
        with suppress(BrokenPipeError):
            self._java.communicate()


def spice(pairs: Pairs, jars: Path, cache: Path) -> float:
    """`jars` holds CoreNLP 3.6.0. Parsed sentences are kept in `cache` between systems."""
    if missing := [name for name in CORENLP_JARS if not (jars / name).is_file()]:
        raise InputError(f"SPICE needs {' and '.join(missing)} in {jars}.")
    path = [JARS / "spice" / "spice-1.0.jar", *sorted(JARS.glob("spice/lib/*.jar"))]
    path += [jars.resolve() / name for name in CORENLP_JARS]
    items = [{"image_id": i, "test": test, "refs": refs} for i, (test, refs) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "in.json").write_text(json.dumps(items))
        program = ["-Xmx8G", "-cp", os.pathsep.join(map(str, path)), "edu.anu.spice.SpiceScorer"]
        options = ["-cache", str(cache.resolve()), "-out", "out.json", "-subset", "-silent"]
        _run("SPICE", [*program, "in.json", *options], cwd=work)
        scored = json.loads(Path(work, "out.json").read_bytes())
    return fmean(float(item["scores"]["All"]["f"]) for item in scored)


def check_spice(out: Path, jars: Path) -> None:
    if not spice([("a dog on a beach", ["a dog on a beach"])], jars, out) > 0:
        raise InputError(f"SPICE runs with the jars in {jars}, but finds no objects.")
