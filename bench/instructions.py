"""Fail if a job takes more instructions than `instructions.json` says, by over a tenth. Counts do not depend on load.

usage: python3 bench/instructions.py BINARY [--update]
"""

from __future__ import annotations

import json
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import make_flat
import make_shapes

SLACK = 1.10
BASELINE = Path(__file__).with_name("instructions.json")
JOBS = [
    "print ctf",
    "print ctf --format jsonl",
    "print ctf --begin +60ms --end +61ms",
    "check ctf",
    "print many",
    "convert ctf --to ctf1 -o out --force",
    "print ovni",
    "stats ovni",
    "check heph",
    "convert heph --to chrome -o out --force",
    "check xray",
    "account xray",
    "stacks xray",
]


def main(binary: str, update: bool) -> int:
    counts = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_shapes.write(folder / "ctf", 2, 4, 16, 60_000)
        make_shapes.write(folder / "many", 64, 200, 200, 30_000)
        make_flat.write_ovni(folder / "ovni", 100_000)
        make_flat.write_heph(folder / "heph", 60_000)
        subprocess.run([binary, "convert", "heph", "--to", "xray", "-o", "xray"], cwd=folder, capture_output=True)
        for job in JOBS:
            command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", binary, *job.split()]
            command += ["--threads", "1"]
            # Into a pipe, the count would depend on whether the system has huge pages.
            done = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
            counts[job] = int(re.findall(rb"Collected : (\d+)", done.stderr)[0])
    known = json.loads(BASELINE.read_text()) if BASELINE.exists() else {}
    if update:
        BASELINE.write_text(json.dumps({**known, platform.machine(): counts}, indent=2) + "\n")
        return 0
    if platform.machine() not in known:
        sys.exit(f"there are no counts for {platform.machine()}; make them with --update")
    ratios = {job: count / known[platform.machine()][job] for job, count in counts.items()}
    for job, ratio in ratios.items():
        print(f"{ratio:5.2f} times the recorded instructions: {job}{'  TOO MANY' * (ratio > SLACK)}")
    return int(max(ratios.values()) > SLACK)


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve()), "--update" in sys.argv[2:]))
