import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
BINARY = Path(os.environ.get("TRACEMILL", BUILT / "tracemill"))
TICKS = BUILT / "examples/ticks"
SHOP = ROOT / "examples/shop"
CORPUS = ROOT.parent / "shared/corpus"
sys.path.insert(0, str(ROOT / "bench"))
# No test uses the user's own cache.
os.environ["TRACEMILL_CACHE"] = ""


def run(*arguments, status=(0,), limits=(), timeout=20, **more):
    """Run the command within 1 GiB, and check its exit status."""

    def limit():
        for kind, size in limits:
            resource.setrlimit(kind, (size, size))

    command = ["prlimit", f"--data={1 << 30}", BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=timeout, preexec_fn=limit if limits else None, **more)
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert done.returncode in status and "panicked" not in done.err, (command, done.returncode, done.err)
    return done


def events(*arguments, **more):
    return [json.loads(line) for line in run(*arguments, "--format", "jsonl", **more).stdout.splitlines()]


def summary(*arguments, **more):
    return json.loads(run(*arguments, "--json", **more).out)


def peer(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return shutil.which(name)
