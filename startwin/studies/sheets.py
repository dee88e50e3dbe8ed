"""A study's tables, as text cells and as LaTeX."""

from dataclasses import dataclass

from startwin.studies.analysis import AT_REFERENCE, Results
from startwin.studies.schema import HEADLINE, TableSpec
from startwin.tables import METRICS, plus_minus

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
    header = ["Scheme", *(METRICS[name].label for name in spec.metrics), *["Utility"] * bool(utility), "Limits broken"]
    rows = []
    for point in [AT_REFERENCE, *(point for sweep in spec.sweeps for point in results.points(sweep))]:
        for scheme in results.schemes(spec.schemes, point):
            name = scheme if point == AT_REFERENCE else "{}, {} {}".format(scheme, *point)
            less = spec.less.get(scheme)
            cells = [plus_minus(results.mean(scheme, key, point, less), METRICS[key].digits) for key in spec.metrics]
            if utility:
                cells.append(plus_minus(utility[scheme], 3) if scheme in utility and point == AT_REFERENCE else "")
            broken = ", ".join(METRICS[limit].title for limit in results.broken_limits(scheme, point))
            rows.append([name + f", less {less}" * bool(less), *cells, broken or "none"])
            if values := spec.published.get(name):
                published = {key: f"{value:g}" for key, value in zip((*HEADLINE, "utility"), values, strict=False)}
                beside = [
                    "↳ published",
                    *(published.get(key, "") for key in (*spec.metrics, *["utility"] * bool(utility))),
                ]
                rows.append(beside + [""] * (len(header) - len(beside)))
    return Sheet(title, spec.note, header, rows)


def differences_sheet(results: Results, title: str) -> Sheet:
    first, *others = results.schemes(())
    spec = TableSpec(name="differences", schemes=tuple(others), less=dict.fromkeys(others, first))
    sheet = means_sheet(spec, results, title)
    rows = [[scheme, *row[1:-1]] for scheme, row in zip(others, sheet.rows, strict=True)]
    return Sheet(title, f"Each scheme less {first}, paired on the same episodes.", sheet.header[:-1], rows)
