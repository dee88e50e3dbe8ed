"""A study's tables, as text cells and as LaTeX."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from startwin.studies.outputs.analysis import AT_REFERENCE, Point, Results
from startwin.studies.schema import COLUMNS, HEADLINE, TableSpec
from startwin.text.cells import as_text
from startwin.text.tables import METRICS, plus_minus

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "±": r"$\pm$",
    "↳": r"\quad",
}


@dataclass(frozen=True)
class Sheet:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    def as_csv(self) -> str:
        """Each mean and its interval get a column of their own."""
        text, split = (
            io.StringIO(),
            [index for index in range(1, len(self.header)) if any("±" in row[index] for row in self.rows)],
        )

        def cells(row: list[str], second: str) -> Iterator[str]:
            for index, cell in enumerate(row):
                mean, _, half = cell.partition(" ± ") if index else (cell, "", "")
                yield from [as_text(mean), half or second.format(cell)][: 1 + (index in split)]

        csv.writer(text).writerows([cells(self.header, "{}: ± 95%"), *(cells(row, "") for row in self.rows)])
        return text.getvalue()

    def as_latex(self) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells)

        lines = [
            r"\begin{table*}\centering\footnotesize % Needs \usepackage{booktabs}",
            rf"\caption{{{line([f'{self.title}. {self.note}'])}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}\toprule",
            line(self.header) + r" \\\midrule",
            *(line(row) + r" \\" for row in self.rows),
            r"\bottomrule\end{tabular}\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def _cells(
    results: Results, scheme: str, metrics: Sequence[str], point: Point, less: tuple[str, Point] | None
) -> list[str]:
    return [plus_minus(results.mean(scheme, name, point, less), METRICS[name].digits) for name in metrics]


def means_sheet(spec: TableSpec, results: Results, title: str) -> Sheet:
    utility = results.utility(results.schemes(spec.schemes), spec.utility == "sweeps") if spec.utility else {}
    header = ["Scheme", *(METRICS[name].label for name in spec.metrics), *["Utility"] * bool(utility), "Limits broken"]
    points = [point for sweep in spec.sweeps for point in results.points(sweep) if point[1] != spec.gain_over]
    rows = []
    for point in [AT_REFERENCE] * (spec.gain_over is None) + points:
        for scheme in results.schemes(spec.schemes, point):
            name = scheme if point == AT_REFERENCE else "{}, {} {}".format(scheme, *point)
            less = None if spec.gain_over is None else (scheme, (point[0], spec.gain_over))
            cells = _cells(results, scheme, spec.metrics, point, less)
            if utility:
                cells.append(plus_minus(utility[scheme], 3) if scheme in utility and point == AT_REFERENCE else "")
            broken = ", ".join(METRICS[limit].title for limit in results.broken_limits(scheme, point))
            rows.append([results.study.row_label(scheme) + name.removeprefix(scheme), *cells, broken or "none"])
            if values := spec.published.get(name):
                published = {key: f"{value:g}" for key, value in zip((*HEADLINE, "utility"), values, strict=False)}
                keys = (*spec.metrics, *["utility"] * bool(utility))
                rows.append(["↳ published", *(published.get(key, "") for key in keys), ""])
    return Sheet(title, spec.note, header, rows)


def differences_sheet(results: Results, title: str) -> Sheet:
    first, *others = results.schemes(())
    columns = results.study.summary(COLUMNS)
    rows = [
        [results.study.row_label(scheme), *_cells(results, scheme, columns, AT_REFERENCE, (first, AT_REFERENCE))]
        for scheme in others
    ]
    note = f"Each scheme less {results.study.label(first)}, paired on the same episodes."
    return Sheet(title, note, ["Scheme", *(METRICS[name].label for name in columns)], rows)
