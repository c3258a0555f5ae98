"""The report command."""

from collections.abc import Sequence
from pathlib import Path

from baselines_bnn.cli import flags
from baselines_bnn.errors import UsageError


def main(arguments: Sequence[str], prog: str | None) -> int:
    parser = flags.Parser(prog, "Make tables and figures from run folders, compact records, and baselines' own logs.")
    parser.add_argument("dirs", nargs="+", type=Path, metavar="DIR", help="searched recursively")
    parser.add_argument("--out", type=Path, default=Path("report"), help="folder for the report (default: report)")
    parser.add_argument(
        "--records", type=Path, metavar="DIR", help="also write each finished run's compact record here"
    )
    parser.add_argument(
        "--metric", default="return", help="what to compare: return (default), eval_return, info/KEY or eval/info/KEY"
    )
    parser.add_argument("--reference", metavar="VARIANT", help="compare all others with this variant or critic")
    parser.add_argument(
        "--label", nargs=2, action="append", default=[], metavar=("OLD", "NEW"),
        help="rename a critic, a variant or a task; may be repeated",
    )  # fmt: skip
    parsed = parser.parse(arguments)

    from baselines_bnn.experiments.records import find_records
    from baselines_bnn.experiments.report import figures, latex, pages, studies, tables

    records = []
    for root in parsed.dirs:
        found = list(find_records(root))
        if not found:
            raise UsageError(f"There is no run or record in {root}.")
        records += found
    grouped, notes = studies.group(records, parsed.metric, parsed.reference, dict(parsed.label))
    parsed.out.mkdir(parents=True, exist_ok=True)
    made, pictures = tables.all_tables(grouped), list(figures.all_figures(grouped, parsed.out))
    for table in made:
        pages.write_csv(parsed.out, table)
        latex.write_latex(parsed.out, table)
    pages.write_markdown(parsed.out / "report.md", made, pictures, notes)
    pages.write_html(parsed.out / "report.html", made, pictures, notes)

    for note in notes:
        print(f"Note: {note}")
    for row in made[0].shown:
        print(f"{row['Study']}, {row['Critic']}: {row[made[0].title]} (n = {row['Seeds']})")
    if parsed.records:
        finished = [run for study in grouped for variant in study.variants for run in variant.runs if run.settings]
        for run in finished:
            run.save(parsed.records)
        print(f"Wrote {len(finished)} records to {parsed.records}")
    print(f"Wrote {parsed.out / 'report.html'}, with report.md, and the tables and {len(pictures)} figures beside it")
    return 0
