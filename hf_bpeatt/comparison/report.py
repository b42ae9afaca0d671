"""Writes a comparison's files: JSON, tables, charts, and one HTML page that needs nothing else."""

import json
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ..evaluation import plots
from ..files import open_output
from .tables import as_latex, as_markdown, caption, score_table

REPORT = "report.html"


def write_report(results: dict[str, Any], folder: Path) -> None:
    charts = _charts(results)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("report.html.jinja").render(
        results=results,
        table=score_table(results),
        caption=caption(results),
        charts={name: plots.as_svg(figure) for name, figure in charts.items()},
    )
    files = {
        "results.json": json.dumps(results, indent=1, ensure_ascii=False),
        "results.md": as_markdown(results),
        "results.tex": as_latex(results),
        REPORT: page,
    }
    for name, content in files.items():
        with open_output(folder / name) as file:
            file.write(content)
    for name, figure in charts.items():
        plots.save(figure, folder / "charts" / f"{name}.svg")


def _charts(results: dict[str, Any]) -> dict[str, Figure]:
    systems = results["systems"]
    curves = {
        name: ([point["epoch"] for point in system["curves"][0]], [point["bleu"] for point in system["curves"][0]])
        for name, system in systems.items()
    }
    stages = next(iter(systems.values()))["seconds"]
    minutes = {stage: {name: system["seconds"][stage] / 60 for name, system in systems.items()} for stage in stages}
    charts = {
        "learning": plots.line_chart(curves, "epoch", "dev BLEU"),
        "time": plots.bar_chart(minutes, "", "minutes"),
    }
    for name, test in results["tests"].items():
        if any(test["bleu_by_split_share"].values()):
            charts[f"{name}-split-words"] = plots.bar_chart(
                test["bleu_by_split_share"], "share of source words that BPE splits", "BLEU"
            )
        charts[f"{name}-word-f1"] = plots.bar_chart(
            test["word_f1_by_frequency"], "the target word's count in training", "word F1"
        )
    if sweep := results.get("sweep"):
        dev = results["tests"]["validation"]["scores"]
        series = {
            method: (sweep["values"], [dev[name]["bleu"] for name in names])
            for method, names in sweep["systems"].items()
        }
        charts["sweep"] = plots.line_chart(series, sweep["setting"], "dev BLEU")
    return charts
