"""The package as a whole: its layout, its installation and its notebooks."""

import ast
import graphlib
import os
import shutil
import sys
from collections import defaultdict

import pytest
from helpers import ROOT, succeed, train_arguments

PACKAGE = ROOT / "hf_bpeatt"


def imports_between_parts():
    found = defaultdict(set)
    for path in PACKAGE.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 2 and node.module:
                found[path.parent.name].add(node.module.split(".")[0])
    return found


def test_the_parts_import_in_one_direction():
    imports = imports_between_parts()
    assert not imports["segmentation"] and not imports["modeling"]
    assert "cli" not in set().union(*imports.values())
    assert list(graphlib.TopologicalSorter(imports).static_order())[-1] == "cli"


def test_the_files_that_a_checkpoint_carries_have_distinct_names():
    first, second = ({path.name for path in (PACKAGE / part).glob("*.py")} for part in ("segmentation", "modeling"))
    assert first & second == {"__init__.py"}


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_works_when_installed_outside_the_checkout(corpus, tmp_path, origin):
    source = tmp_path / "source"
    shutil.copytree(PACKAGE, source / "hf_bpeatt", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        succeed([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source])
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            succeed(["git", *command], cwd=source)
        target = f"git+{source.as_uri()}"
    site = tmp_path / "site"
    succeed(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--no-index",
            "--target",
            site,
            target,
        ]
    )
    shutil.rmtree(source)

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert succeed([sys.executable, "-c", "import hf_bpeatt; print(hf_bpeatt.__file__)"], **elsewhere).startswith(
        str(site)
    )
    assert (site / "hf_bpeatt/comparison/report.html.jinja").exists()
    succeed([site / "bin/bpeatt", *train_arguments(corpus, "model")], **elsewhere)
    assert succeed([site / "bin/bpeatt", "translate", "model"], input="Die Frau.\n\n", **elsewhere).count("\n") == 2


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    import nbclient
    import nbformat

    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=600)
    assert sum(bool(cell.get("outputs")) for cell in notebook.cells) >= 3
