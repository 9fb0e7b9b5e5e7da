"""One table as CSV for programs, and as Markdown and LaTeX for readers."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scenecap.files import write_text

Table = Sequence[Mapping[str, Any]]
HEADINGS = {
    **{f"bleu{order}": f"B-{order}" for order in range(1, 5)},
    "cider": "CIDEr",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "spice": "SPICE",
    "label_percent": "labels %",
    "cider_difference": "CIDEr vs control [95%]",
}
FOLDED = ("dataset", "seeds", "control", "test_images", "cider_low", "cider_high")
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "✓": r"$\surd$",
    "–": "--",
}


def _csv_cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return (
            f"{value:.2f}" if column in HEADINGS and column != "label_percent" else f"{value:.4g}"
        )
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # or a spreadsheet would run it as a formula
    return "" if value is None else str(value)


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def for_readers(table: Sequence[Mapping[str, str]]) -> tuple[list[str], list[list[str]], str]:
    """Headings, cells and a note. Spreads and intervals join their figures, and what holds for
    every row moves to the note."""

    def heading(column: str) -> str:
        metric = column.removeprefix("published_")
        name = HEADINGS.get(metric, metric.replace("_", " "))
        return name if metric == column else f"{name} (published)"

    def cell(row: Mapping[str, str], column: str) -> str:
        value = row[column]
        if not value or column == "label_percent":
            return value
        if column == "cider_difference":
            return "{:+.1f} [{:+.1f}, {:+.1f}]".format(
                *(float(row[key]) for key in (column, "cider_low", "cider_high"))
            )
        if column in HEADINGS or "recall" in column:
            spread = row.get(f"{column}_sd")
            return f"{float(value):.1f}" + (f" ± {float(spread):.1f}" if spread else "")
        return {"true": "✓", "false": "–"}.get(value, value)

    first = table[0]
    shown = [
        c for c in first if c not in FOLDED and not c.endswith("_sd") and any(r[c] for r in table)
    ]
    note = f"Data set: {first['dataset']}, {int(first['test_images']):,} test images."
    if "seeds" in first:
        note += (
            " One seed." if first["seeds"] == "1" else f" Mean ± s.d. of {first['seeds']} seeds."
        )
        note += f" The control is {first['control']}."
    return list(map(heading, shown)), [[cell(row, c) for c in shown] for row in table], note


def _markdown(title: str, headings: list[str], cells: list[list[str]], note: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_<>|&]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    rows = [headings, ["---"] * len(headings), *cells]
    body = "".join(f"| {' | '.join(map(escape, row))} |\n" for row in rows)
    return f"**{escape(title)}.** {escape(note)}\n\n{body}"


def _latex(title: str, headings: list[str], cells: list[list[str]], note: str) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(LATEX))

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in [headings, *cells])
    lines = [
        r"\begin{table*}\centering % needs \usepackage{booktabs}",
        rf"\caption{{{escape(title)}. {escape(note)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def write_table(path: Path, table: Table, title: str) -> None:
    columns = list(dict.fromkeys(column for row in table for column in row))
    rows = [{column: _csv_cell(column, row.get(column)) for column in columns} for row in table]
    readable = for_readers(rows)
    write_text(path.with_suffix(".md"), _markdown(title, *readable))
    write_text(path.with_suffix(".tex"), _latex(title, *readable))
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())
