"""Every command in a `sh` block, every Python block and every example of `--help` is run."""

import os
import re
import subprocess
import sys

import lttng
import make_linux
import pytest
import traces
from conftest import BINARY, BUILT, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell(script, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    traces.make("xray", folder).path.rename(folder / "app.xray")
    make_linux.make(folder, 3000)
    (folder / "trace-6.dat").rename(folder / "trace.dat")
    (folder / "app").write_text(f"#!/bin/sh\nexec {BUILT}/examples/shop unused\n")
    (folder / "app").chmod(0o755)
    script = script.replace("cargo run --release -- ", "tracemill ").replace("5350", str(lttng.free_port()))
    script = re.sub(r"cargo run --release --example (\w+) --", rf"{BUILT}/examples/\1", script)
    script = script.replace("tracemill sql", f"{sys.executable} -m tracemill sql")
    # The viewer runs until it is interrupted.
    interrupted = "timeout --foreground --preserve-status --signal INT 2"
    script = script.replace("tracemill view", f"{interrupted} tracemill view --no-open")
    env = {**os.environ, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=env, check=True, timeout=60)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_links_work(page, tmp_path):
    blocks = {kind: "".join(re.findall(rf"```{kind}\n(.*?)```", page.read_text(), re.S)) for kind in ("sh", "python")}
    shell(blocks["sh"], tmp_path)
    subprocess.run([sys.executable, "-c", blocks["python"]], cwd=tmp_path, check=True)
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([^:)#]+)[)#]", page.read_text()))


def test_the_examples_of_help_work(tmp_path):
    commands = re.findall(r"^  (\w+)  ", run("--help").out.split("Commands:")[1].split("Options:")[0], re.M)
    wide = {**os.environ, "COLUMNS": "200"}
    texts = [run(command, "--help", env=wide).out for command in set(commands) - {"help", "sql"}]
    examples = [re.findall(r"^  (tracemill .*)", text, re.M) for text in texts]
    assert len(examples) > 10 and all(examples)
    # The collector runs until it is stopped.
    lines = (
        line.replace("tracemill collect", "timeout --preserve-status 0.5 tracemill collect")
        for line in sum(examples, [])
    )
    shell("\n".join(lines), tmp_path)
