"""The package and its binary."""

import speechfeed
from conftest import run_cli


def test_the_binary_and_the_package_have_one_version(speechfeed_bin):
    assert run_cli("--version").stdout == f"speechfeed version {speechfeed.__version__}\n"
