"""The table of scores, as cells and as Markdown and LaTeX."""

import re
from typing import Any, NamedTuple

from ..data.overlap import describe_overlap
from ..evaluation.scores import METRICS

_LATEX_NAMES = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


REAL_TEXT_NOTE = (
    "Generated from the dev set, for the first seed: the share of each kind that a translation keeps, and chrF on "
    "changed text as a share of that on clean text."
)


class Cell(NamedTuple):
    mean: float
    spread: float | None
    mark: str
    is_best: bool

    def text(self, plus_minus: str = "±") -> str:
        return f"{self.mean:.2f}" + ("" if self.spread is None else f" {plus_minus} {self.spread:.2f}")


def p_value_key(metric: str) -> str:
    return "p_value" if metric == "bleu" else f"{metric}_p_value"


def score_table(results: dict[str, Any]) -> tuple[list[str], dict[str, list[Cell]]]:
    """The column names, and each system's cells."""
    columns = [(test, metric) for test in results["tests"] for metric in METRICS]

    def cell(system: str, test: str, metric: str) -> Cell:
        scores = results["tests"][test]["scores"]
        own = scores[system]
        p_value = own.get(p_value_key(metric), 1)
        mark = "†" if p_value < 0.01 else "*" if p_value < 0.05 else ""
        return Cell(
            own[metric], own[f"{metric}_spread"], mark, own[metric] == max(other[metric] for other in scores.values())
        )

    names = [f"{test} {METRICS[metric]}" for test, metric in columns]
    return [*names, "Parameters (M)"], {
        system: [*(cell(system, *column) for column in columns), Cell(summary["parameters"] / 1e6, None, "", False)]
        for system, summary in results["systems"].items()
    }


def caption(results: dict[str, Any]) -> str:
    baseline, summary = next(iter(results["systems"].items()))
    seeds = len(summary["seeds"])
    test = "Collins sign test" if results["significance"] == "sign" else "paired bootstrap"
    signature = next(iter(results["tests"].values()))["scores"][baseline]["seeds"][0]["bleu_signature"]
    return (
        f"{results['languages']}, {results['training_pairs']:,} training pairs; "
        + (f"mean ± standard deviation of {seeds} seeds. " if seeds > 1 else "one seed. ")
        + f"* and † mark a score that differs from {baseline}'s at p < 0.05 and p < 0.01 ({test}"
        + (", in every seed). " if seeds > 1 else "). ")
        + "".join(f"{finding} " for finding in describe_overlap(results["overlap"]))
        + f"BLEU: {signature}"
    )


def verdict(results: dict[str, Any]) -> str:
    """One sentence. The dev set chooses the system, so that the test sets stay a fair measure of it."""
    baseline, dev = next(iter(results["systems"])), results["tests"]["validation"]["scores"]
    best = max(dev, key=lambda system: dev[system]["bleu"])
    if best == baseline:
        return f"No system beats {baseline} in dev BLEU." if len(dev) > 1 else f"{baseline} is the only system."
    test = list(results["tests"])[min(1, len(results["tests"]) - 1)]
    scores = results["tests"][test]["scores"]
    gain, p_value = scores[best]["bleu"] - scores[baseline]["bleu"], scores[best]["p_value"]
    sureness = f"a significant difference (p = {p_value:.3f})" if p_value < 0.05 else "which may be chance"
    return (
        f"{best} has the best dev BLEU, and on {test} it is {abs(gain):.2f} "
        f"{'above' if gain >= 0 else 'below'} {baseline}, {sureness}."
    )


def real_text_table(results: dict[str, Any]) -> list[list[str]]:
    """A header, and a row for each kind of probe."""
    rates = results["real_text"]
    rows = [
        [kind, *(f"{own[kind]:.2f}" if kind.startswith("chrF") else f"{own[kind]:.0%}" for own in rates.values())]
        for kind in next(iter(rates.values()))
    ]
    return [["Real text", *rates], *rows]


def as_markdown(results: dict[str, Any]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|\[\]<])", r"\\\1", text)

    names, rows = score_table(results)
    table = [["System", *map(escape, names)]]
    for system, cells in rows.items():
        table.append(
            [escape(system), *((f"**{c.text()}**" if c.is_best else c.text()) + escape(c.mark) for c in cells)]
        )
    probes = [list(map(escape, row)) for row in real_text_table(results)]
    parts = [_markdown_table(table), escape(caption(results)), _markdown_table(probes), escape(REAL_TEXT_NOTE)]
    return "\n\n".join([*parts, escape(verdict(results))]) + "\n"


def _markdown_table(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def as_latex(results: dict[str, Any]) -> str:
    """Needs the booktabs package."""

    def show(cell: Cell) -> str:
        text = cell.text(r"$\pm$")
        return (rf"\textbf{{{text}}}" if cell.is_best else text) + {"": "", "*": "$^*$", "†": r"$^\dagger$"}[cell.mark]

    names, rows = score_table(results)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * len(names)}}}",
            r"\toprule",
            " & ".join(["System", *map(escape_latex, names)]) + r" \\",
            r"\midrule",
            *(" & ".join([escape_latex(system), *map(show, cells)]) + r" \\" for system, cells in rows.items()),
            r"\bottomrule",
            r"\end{tabular}",
            r"\caption{" + escape_latex(caption(results)).replace("±", r"$\pm$").replace("†", r"$\dagger$") + "}",
            r"\end{table}",
            "",
        ]
    )


def escape_latex(text: str) -> str:
    return re.sub(
        r"[\\~^<>|&%$#_{}]", lambda m: f"\\{_LATEX_NAMES[m[0]]}{{}}" if m[0] in _LATEX_NAMES else f"\\{m[0]}", text
    )
