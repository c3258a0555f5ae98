"""Tables for a paper: one tabular per file, for \\input, with the rules of the booktabs package."""

import unicodedata
from itertools import groupby
from pathlib import Path

from baselines_bnn.experiments.report.pages import TEXT_COLUMNS, shown_columns
from baselines_bnn.experiments.report.tables import Table

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}", "-": "-{}", "[": "{[}", "]": "{]}", "*": "{*}",
    "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$",
}  # fmt: skip
for _letter in _GREEK:  # pdfLaTeX has them only in formulas
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _ESCAPES[_letter] = f"$\\{_name if _letter.islower() else _name.title()}$"


def escape(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_ESCAPES))


def write_latex(folder: Path, table: Table) -> None:
    rows = table.shown or [{name: _cell(value) for name, value in row.items()} for row in table.rows]
    columns = shown_columns(table) if table.shown else list(rows[0] if rows else table.columns)
    columns = [column for column in columns if column != "Study"]
    alignment = "".join("l" if column in TEXT_COLUMNS or not table.shown else "r" for column in columns)
    header, body = _line(columns), []
    for study, group in groupby(rows, lambda row: row.get("Study")):
        own = [dict(row) for row in group]
        if study:
            heading = escape(", ".join([study, *_take_shared_settings(own)]))
            body.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{heading}}}}} \\")
        body += [_line([row[column] for column in columns]) for row in own]
    lines = [f"% {' '.join(f'{table.title}. {table.caption}'.split())}", rf"\begin{{tabular}}{{{alignment}}}"]
    lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    (folder / f"{table.name}.tex").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _take_shared_settings(rows: list[dict[str, str]]) -> list[str]:
    """A page is narrow, so what all of a study's critics have after their names moves to its heading."""
    labels = [(row, key, row[key].split(", ")) for row in rows for key in ("Critic", "Against") if key in row]
    shared = [part for _, _, first in labels[:1] for part in first[1:] if all(part in p[1:] for _, _, p in labels)]
    for row, key, (name, *settings) in labels:
        row[key] = ", ".join([name, *(part for part in settings if part not in shared)])
    return shared


def _line(cells: list[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
