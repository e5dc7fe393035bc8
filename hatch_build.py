"""Puts the speechfeed binary into the wheel, with the notices of what it links.

GOOS and GOARCH choose another platform.
"""

import os
import shutil
import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_GO_TOOLCHAIN = "go1.27.3"
_OLDEST_MACOS = "13_0"  # That toolchain's.


class BinaryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It uses the clone's bin/, which `make build` keeps current.
            return
        if not shutil.which("go"):
            raise SystemExit(
                "speechfeed needs Go to build its binary, and there is no `go` on PATH: install "
                "Go 1.21 or later (https://go.dev/dl), or a wheel that `make wheel` built elsewhere"
            )
        build_data["tag"] = f"py3-none-{_platform(*self._go('env', 'GOOS', 'GOARCH').split())}"
        build_data["pure_python"] = False
        self._scratch = tempfile.TemporaryDirectory()
        binary = os.path.join(self._scratch.name, "speechfeed")
        self._go("build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/speechfeed")
        build_data["force_include"][binary] = "speechfeed/bin/speechfeed"
        notices = os.path.join(self._scratch.name, "NOTICES.txt")
        with open(notices, "w", encoding="utf-8") as file:
            # That program runs here, whichever platform the wheel is for.
            command = ("run", "-buildvcs=false", "./deploy/make-notices", "./cmd/speechfeed")
            file.write(self._go(*command, GOOS="", GOARCH=""))
        build_data["force_include"][notices] = "speechfeed/NOTICES.txt"

    def _go(self, *args: str, **variables: str) -> str:
        env = {"GOTOOLCHAIN": _GO_TOOLCHAIN, **os.environ, "CGO_ENABLED": "0", **variables}
        done = subprocess.run(["go", *args], cwd=self.root, env=env, stdout=subprocess.PIPE)
        if done.returncode:
            raise SystemExit(f"`go {args[0]}` failed, as it says above")
        return done.stdout.decode()


def _platform(system: str, processor: str) -> str:
    if system == "darwin":
        return f"macosx_{_OLDEST_MACOS}_{'x86_64' if processor == 'amd64' else processor}"
    if system == "linux":  # The binary is static, so any C library will do.
        machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(processor, processor)
        return f"manylinux_2_17_{machine}.musllinux_1_1_{machine}"
    raise SystemExit(f"speechfeed runs on Linux and macOS, not on {system}")
