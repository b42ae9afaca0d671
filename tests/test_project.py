"""The package as a whole: its layout, its installation and its notebooks."""

import ast
import os
import re
import shutil
import sys
from importlib import metadata

import pytest
from helpers import ROOT, succeed, train_arguments
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import hf_bpeatt

PACKAGE = ROOT / "hf_bpeatt"


def imports_of(path):
    """Each import in a file, as the parts of its absolute name."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            yield [*package, *filter(None, (node.module or "").split("."))]


def test_a_part_imports_only_from_those_that_the_docs_list_before_it():
    parts = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(parts) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    for number, part in enumerate(parts):
        names = (name for path in (PACKAGE / part).rglob("*.py") for name in imports_of(path))
        imported = {name[1] for name in names if name[0] == "hf_bpeatt" and len(name) > 1} - {part}
        assert not imported & set(parts[number:]), part
        assert not (imported and part in ("segmentation", "modeling"))


def test_only_its_own_folder_and_the_registry_know_a_family():
    for path in PACKAGE.rglob("*.py"):
        if "families" not in path.relative_to(PACKAGE).parts:
            assert not [
                name
                for name in imports_of(path)
                if name[1:3] in (["families", "native"], ["families", "sgmr"], ["families", "pretrained"])
            ]
            assert "model_type" not in path.read_text() or path.parent.name == "modeling"


def test_every_imported_package_is_declared():
    declared = {canonicalize_name(Requirement(need).name) for need in metadata.requires("hf-bpeatt")}
    imported = {name[0] for path in PACKAGE.rglob("*.py") for name in imports_of(path)}
    for module in imported - sys.stdlib_module_names - {"hf_bpeatt"}:
        assert declared & set(map(canonicalize_name, metadata.packages_distributions()[module])), module


@pytest.mark.parametrize("name", hf_bpeatt._LAZY_NAMES)
def test_what_users_call_explains_itself(name):
    text = getattr(hf_bpeatt, name).__doc__
    assert "Args:" in text and "Example:" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "hf_bpeatt, transformers",
        "transformers, hf_bpeatt",
        "hf_bpeatt, peft",
        "hf_bpeatt, evaluate",
        "hf_bpeatt.modeling.configuration_bpeatt",
        "hf_bpeatt.runs.run",
    ],
)
def test_the_auto_classes_know_us_in_any_order_of_imports(imports):
    check = "import transformers as t; t.AutoConfig.for_model('bpeatt'); print(t.pipelines.get_supported_tasks())"
    assert "bpeatt-translation" in succeed([sys.executable, "-c", f"import {imports}; {check}"])


@pytest.mark.slow
def test_the_gpu_check_runs_on_any_machine(real_data, tmp_path):
    command = [ROOT / "scripts/check-gpu", real_data, "--scale", 0.05, "--work", tmp_path]
    printed = succeed(command, env=os.environ | {"PYTHON": sys.executable})
    assert "the engines agree on" in printed and re.search(r"Marian [\d,]+ \| \d", printed)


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
def test_a_notebook_runs(path, tmp_path, request):
    import nbclient
    import nbformat

    if "hub-model" in path.name:
        request.getfixturevalue("real_hub")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(tmp_path), timeout=600)
    assert sum(bool(cell.get("outputs")) for cell in notebook.cells) >= 3
