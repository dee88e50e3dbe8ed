"""A study's tables, as text cells and as LaTeX."""

from dataclasses import dataclass

from startwin.studies.analysis import AT_REFERENCE, Results
from startwin.studies.schema import HEADLINE, TableSpec
from startwin.tables import METRICS, plus_minus

_COLUMNS = (*HEADLINE, "energy_j", "reward")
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


def means_sheet(spec: TableSpec, results: Results, title: str) -> Sheet:
    utility = results.utility(results.schemes(spec.schemes), spec.utility == "sweeps") if spec.utility else {}
    header = ["Scheme", *(METRICS[name].label for name in _COLUMNS), *["Utility"] * bool(utility), "Limits broken"]
    rows = []
    for point in [AT_REFERENCE, *(point for sweep in spec.sweeps for point in results.points(sweep))]:
        for scheme in results.schemes(spec.schemes, point):
            name = scheme if point == AT_REFERENCE else "{}, {} {}".format(scheme, *point)
            cells = [plus_minus(results.mean(scheme, metric, point), METRICS[metric].digits) for metric in _COLUMNS]
            if utility:
                cells.append(plus_minus(utility[scheme], 3) if scheme in utility and point == AT_REFERENCE else "")
            broken = ", ".join(METRICS[limit].title for limit in results.broken_limits(scheme, point))
            rows.append([name, *cells, broken or "none"])
            if published := [f"{value:g}" for value in spec.published.get(name, ())]:
                beside = ["↳ published", *published[:4], "", "", *published[4:5] * bool(utility)]
                rows.append(beside + [""] * (len(header) - len(beside)))
    return Sheet(title, spec.note, header, rows)


def differences_sheet(results: Results, title: str) -> Sheet:
    first, *others = results.schemes(())
    rows = [
        [
            scheme,
            *(plus_minus(results.difference(scheme, first, metric), METRICS[metric].digits) for metric in _COLUMNS),
        ]
        for scheme in others
    ]
    note = f"Each scheme less {first}, paired on the same episodes."
    return Sheet(title, note, ["Scheme", *(METRICS[name].label for name in _COLUMNS)], rows)
