"""Writing a report as Markdown, CSV and one self-contained HTML page. Names from runs stay text in all three."""

import base64
import csv
import math
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from baselines_bnn.experiments.report.figures import Picture
from baselines_bnn.experiments.report.tables import Table

_FIGURE_NOTE = "A line is the mean over seeds, and its band one standard error."
TEXT_COLUMNS = ("Study", "Critic", "Against", "Best")
_CSS = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em; color: #222; }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .8em; border-bottom: 1px solid #ddd; text-align: left; }
.number { text-align: right; white-space: nowrap; }
figure { margin: 2em 0; } img { max-width: 100%; zoom: .62; } figcaption, p { color: #555; }
"""


def write_csv(folder: Path, table: Table) -> None:
    # The byte-order mark makes spreadsheets read α as UTF-8.
    with open(folder / f"{table.name}.csv", "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.rows[0] if table.rows else table.columns)
        writer.writerows([_csv_cell(value) for value in row.values()] for row in table.rows)


def write_markdown(path: Path, tables: Sequence[Table], pictures: Sequence[Picture], notes: Sequence[str]) -> None:
    lines = ["# Report", ""]
    if notes:
        lines += ["## Notes", "", *(f"- {_markdown(note)}" for note in notes), ""]
    for table in (table for table in tables if table.shown):
        columns = shown_columns(table)
        lines += [
            f"## {_markdown(table.title)}",
            "",
            _markdown(table.caption),
            "",
            f"| {' | '.join(map(_markdown, columns))} |",
        ]
        lines.append("|" + "".join("---|" if column in TEXT_COLUMNS else "--:|" for column in columns))
        lines += [*(f"| {' | '.join(_markdown(row[column]) for column in columns)} |" for row in table.shown), ""]
    lines += ["## Figures", "", _FIGURE_NOTE, ""]
    for picture in pictures:
        lines += [f"![]({picture.path.name})", "", _markdown(picture.caption), ""]
    path.write_text("\n".join(lines), encoding="utf-8")


def write_html(path: Path, tables: Sequence[Table], pictures: Sequence[Picture], notes: Sequence[str]) -> None:
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Report</title><style>{_CSS}</style>',
        "<h1>Report</h1>",
    ]
    if notes:
        parts += ["<h2>Notes</h2><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"]
    for table in (table for table in tables if table.shown):
        columns = shown_columns(table)
        parts.append(f"<h2>{escape(table.title)}</h2><p>{escape(table.caption)}</p><table>")
        for tag, row in [("th", {column: column for column in columns}), *(("td", row) for row in table.shown)]:
            classes = ("" if column in TEXT_COLUMNS else ' class="number"' for column in columns)
            cells = (
                f"<{tag}{kind}>{escape(row[column])}</{tag}>" for column, kind in zip(columns, classes, strict=True)
            )
            parts.append(f"<tr>{''.join(cells)}</tr>")
        parts.append("</table>")
    parts.append(f"<h2>Figures</h2><p>{_FIGURE_NOTE}</p>")
    for picture in pictures:
        data, caption = base64.b64encode(picture.path.read_bytes()).decode(), escape(picture.caption)
        parts.append(
            f'<figure><img alt="{caption}" src="data:image/png;base64,{data}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )
    path.write_text("\n".join([*parts, "</html>\n"]), encoding="utf-8")


def shown_columns(table: Table) -> list[str]:
    return [column for column in table.shown[0] if any(row[column] for row in table.shown)]


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run these as formulas
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None or math.isnan(value) else value


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]|$~!#]|\b_|_\b)", r"\\\1", escape(" ".join(text.split()), quote=False))
