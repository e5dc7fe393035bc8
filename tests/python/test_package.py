"""The package: its version, its public names, and the versions of the trainers that it takes."""

import sys
from types import SimpleNamespace

import pytest

import speechfeed
from conftest import ROOT, run_cli
from launch import python
from speechfeed._adapters import OLDEST, TESTED, check_hooks, check_version


def test_the_binary_and_the_package_have_one_version(speechfeed_bin):
    assert run_cli("--version").stdout == f"speechfeed version {speechfeed.__version__}\n"


def test_the_package_imports_no_framework():
    modules = python("-c", "import sys, speechfeed; print(*sys.modules)").split()
    assert "speechfeed" in modules
    assert not {"torch", "accelerate", "transformers", "lightning"} & set(modules)


@pytest.mark.parametrize(
    "name",
    [
        "speechfeed",
        "speechfeed.huggingface",
        "speechfeed.icefall",
        "speechfeed.lightning",
        "speechfeed.nemo",
    ],
)
def test_a_module_shows_only_what_it_promises(name):
    __import__(name)
    module = sys.modules[name]
    shown = {name for name in dir(module) if not name.startswith("_")}
    assert shown - {"huggingface", "icefall", "lightning", "nemo"} == set(module.__all__)


def test_the_tests_run_on_the_versions_that_count_as_tested():
    pins = (ROOT / "pyproject.toml").read_text()
    for name, (major, minor) in TESTED.items():
        assert f'"{name}=={major}.{minor}.*"' in pins
    for name, (major, minor) in OLDEST.items():
        assert f"{name}=={major}.{minor}." in (ROOT / "Makefile").read_text()


def test_an_older_trainer_is_refused():
    with pytest.raises(ImportError, match=r"transformers 4.56.2: pip install 'transformers>=4.57'"):
        check_version(SimpleNamespace(__name__="transformers", __version__="4.56.2"))


@pytest.mark.parametrize(
    ("version", "warns"), [("4.57.1", False), ("5.100.0.dev0", False), ("6.0.0rc1", True)]
)
def test_only_a_newer_major_version_gets_a_warning(version, warns, caplog):
    check_version(SimpleNamespace(__name__="transformers", __version__=version))
    assert ("is untested" in caplog.text) == warns


def test_a_hook_that_is_gone_is_refused_by_name():
    with pytest.raises(ImportError, match=r"transformers.list has no sorted: pip install"):
        check_hooks("transformers", list, ["sort", "sorted"])
