"""Tables for a paper: one tabular per file, for \\input, with the rules of the booktabs package."""

import unicodedata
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
    alignment = "".join("l" if column in TEXT_COLUMNS or not table.shown else "r" for column in columns)
    header, *body = (
        " & ".join(map(escape, cells)) + r" \\" for cells in (columns, *([row[c] for c in columns] for row in rows))
    )
    lines = [f"% {' '.join(f'{table.title}. {table.caption}'.split())}", rf"\begin{{tabular}}{{{alignment}}}"]
    lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    (folder / f"{table.name}.tex").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
