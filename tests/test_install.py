"""Each way to install, into a new environment that shares only the dependencies with this one."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGING_FILES = ["LICENSE", "MANIFEST.in", "README.md", "config.py", "pyproject.toml", "setup.cfg", "setup.py"]
LINTER_FILES = {".npmrc", "biome.json", "package-lock.json", "package.json"}  # Beside the viewer's sources.
REGISTRATION_SCRIPT = """
import msaf, sys
assert msaf.run.get_boundaries_module("laplacian") is msaf.run.get_labels_module("laplacian")
print(sys.modules["msaf_scluster"].__path__[0])
"""
TYPED_SCRIPT = """\
import io
import json
from typing import assert_type

import msaf_scluster


def print_progress(seconds_done: float, seconds_total: float | None) -> None:
    print(seconds_done, seconds_total)


structure = msaf_scluster.analyze(io.BytesIO(), method="refined", tempo=(110, 140), progress=print_progress)
section = structure.at_level("phrases").sections[0]
assert_type(section.start, float)
assert_type(section.bar_count, int | None)
assert_type(structure.tempo_map[0].tempo, float)
json.dumps(structure.to_dict())
structure.save("song.txt", format="json", level="parts", labels="functions")
structure.cut("clips", "flac", overwrite=True)
msaf_scluster.tabulate("music", "table.csv", level="sections", method="paper")

msaf_scluster.analyze("song.mp3", method="refind")  # type error
structure.at_level("phrase")  # type error
structure.save("song.txt", format="jsn")  # type error
structure.save("song.lab", labels="function")  # type error
structure.cut("clips", "flak")  # type error
msaf_scluster.analyse("song.mp3")  # type error
"""


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def list_package_files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


def install_project(directory, *pip_arguments):
    """Install into a new environment in `directory`, and return its site-packages and its interpreter."""
    venv.create(directory / "env", symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", dict.fromkeys(["base", "platbase"], str(directory / "env")))
    site_packages = Path(paths["purelib"])
    executable = Path(paths["scripts"], "python")
    # A directory that a .pth file adds to the path does not have its own start-up files read.
    (site_packages / "zz_dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run_command(executable, "-m", "pip", "install", *options, *pip_arguments, cwd=directory)
    return site_packages, executable


@pytest.fixture(autouse=True)
def _unset_python_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the project, with its sdist and the wheel built from that in dist/."""
    directory = tmp_path_factory.mktemp("project")
    for name in PACKAGING_FILES:
        shutil.copy(ROOT / name, directory)
    for name in ("msaf_scluster", "startup"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__", "node_modules"))
    run_command(sys.executable, "-m", "build", "--no-isolation", cwd=directory)
    return directory


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_install_registers_algorithm_and_uninstalls_cleanly(project, tmp_path, python, kind):
    pip_arguments = ["--editable", project] if kind == "editable" else list(project.glob("dist/*.whl"))
    site_packages, executable = install_project(tmp_path, *pip_arguments)

    package = Path(python(REGISTRATION_SCRIPT, executable=executable, cwd=tmp_path))
    assert package.parent == (project if kind == "editable" else site_packages)
    source_files = list_package_files(project / "msaf_scluster")
    expected_files = {path for path in source_files if kind == "editable" or path.name not in LINTER_FILES}
    assert list_package_files(package) == expected_files
    assert (site_packages / "msaf_scluster.start").is_file()
    assert not (site_packages / "config.py").exists()
    run_command(executable.with_name("msaf-scluster"), "--version")

    run_command(executable, "-m", "pip", "uninstall", "--yes", "msaf-scluster", cwd=tmp_path)
    assert [path.name for path in site_packages.glob("*.pth")] == ["zz_dependencies.pth"]


def test_strict_mypy_rejects_only_misspellings_against_installed_wheel(project, tmp_path):
    _, executable = install_project(tmp_path, *project.glob("dist/*.whl"))
    (tmp_path / "script.py").write_text(TYPED_SCRIPT)

    command = [executable, "-m", "mypy", "--strict", "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    error_lines = {int(number) for number in re.findall(r"^script\.py:(\d+): error", result.stdout, re.MULTILINE)}
    expected_lines = {number for number, line in enumerate(TYPED_SCRIPT.splitlines(), 1) if "# type error" in line}
    assert error_lines == expected_lines, result.stdout + result.stderr


def test_make_names_missing_interpreter_in_one_line(tmp_path):
    for name in ("Makefile", ".python-version", *PACKAGING_FILES):
        shutil.copy(ROOT / name, tmp_path)

    command = ["make", "--no-print-directory", "test", "PYTHON=missing-python"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (message,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode != 0
    assert "missing-python was not found: install Python 3.14" in message
