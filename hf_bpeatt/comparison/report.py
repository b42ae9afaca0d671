"""Writes a comparison's files: JSON, tables, charts, and one HTML page that needs nothing else."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ..evaluation import plots
from ..runs.ledger import Ledger
from .tables import REAL_TEXT_NOTE, as_latex, as_markdown, caption, real_text_table, score_table, verdict

REPORT = "report.html"
_FILES = ("results.json", "results.md", "results.tex", REPORT)
_CHART = re.compile("learning|time|sweep|.*-split-words|.*-word-f1")


def protect_report(folder: Path) -> None:
    """Refuse, before any training, to replace the user's own files."""
    ledger = Ledger(folder)
    names = [*_FILES, *(f"charts/{path.name}" for path in folder.glob("charts/*.svg") if _CHART.fullmatch(path.stem))]
    if not ledger.path.exists() and (folder / REPORT).exists() and any(folder.glob("runs/*/seed-*/run.json")):
        ledger.adopt(names, written_with=REPORT)  # Format 3 kept no ledger.
    ledger.check(names)


def write_report(results: dict[str, Any], folder: Path) -> None:
    charts = {name: plots.as_svg(figure) for name, figure in _charts(results).items()}
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("report.html.jinja").render(
        results=results,
        table=score_table(results),
        caption=caption(results),
        charts=charts,
        verdict=verdict(results),
        probes=real_text_table(results),
        probes_note=REAL_TEXT_NOTE,
    )
    contents = [json.dumps(results, indent=1, ensure_ascii=False), as_markdown(results), as_latex(results), page]
    files = dict(zip(_FILES, contents, strict=True)) | {f"charts/{name}.svg": svg for name, svg in charts.items()}
    for name, content in files.items():
        Ledger(folder).write(name, content)


def _charts(results: dict[str, Any]) -> dict[str, Figure]:
    systems = results["systems"]
    curves = {
        name: ([point["epoch"] for point in system["curves"][0]], [point["bleu"] for point in system["curves"][0]])
        for name, system in systems.items()
    }
    stages = next(iter(systems.values()))["seconds"]
    minutes = {
        stage: {name: system["seconds"].get(stage, 0) / 60 for name, system in systems.items()} for stage in stages
    }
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
