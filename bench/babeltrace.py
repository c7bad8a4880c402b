"""Finds the peer for CTF, which is babeltrace2 2.1."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from measure import output

VERSION = "Babeltrace 2.1."


def find(given: str | None, root: Path) -> str:
    """The program that was given, or the system's, or else Debian 13's, which is installed in `root` once."""
    if given:
        if not is_right(given):
            raise SystemExit(f"{given} is not babeltrace2 2.1")
        return given
    if shutil.which("babeltrace2") and is_right("babeltrace2"):
        return "babeltrace2"
    wrapper = root / "babeltrace2"
    if not wrapper.exists():
        install(root, wrapper)
    return str(wrapper)


def is_right(program: str) -> bool:
    return output([program, "--version"]).startswith(VERSION)


def install(root: Path, wrapper: Path) -> None:
    """The wrapper runs it with its own loader, libraries and plugins. It is written last."""
    if not shutil.which("debootstrap"):
        raise SystemExit("the peer is babeltrace2 2.1: give it with --babeltrace, or install debootstrap")
    shutil.rmtree(root, ignore_errors=True)
    command = ["debootstrap", "--variant=minbase", "--include=babeltrace2", "trixie", str(root)]
    subprocess.run(command, check=True, stdout=sys.stderr)
    (loader,) = root.glob("usr/lib/*-linux-gnu/ld-linux*")
    libraries = loader.parent
    plugins = shlex.quote(str(libraries / "babeltrace2/plugins"))
    program = shlex.join(map(str, [loader, "--library-path", libraries, root / "usr/bin/babeltrace2"]))
    wrapper.write_text(
        "#!/bin/sh\n"
        f"export BABELTRACE_PLUGIN_PATH={plugins} LIBBABELTRACE2_DISABLE_PYTHON_PLUGINS=1\n"
        f'exec {program} --omit-system-plugin-path "$@"\n'
    )
    wrapper.chmod(0o755)
