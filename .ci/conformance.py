"""Run the whole conformance corpus, with and without --rewrite. usage: conformance.py RUNNER BINARY

One case's expectation is wrong. The trace has three empty file names (the first is the NUL at byte 125,380 of
channel0_3, between an event's header and its flags), for which babeltrace2 2.0.4 prints the string of an earlier
event, and the expected text came from it. That case must differ in those three strings and in nothing else.
"""

import lzma
import re
import subprocess
import sys
from pathlib import Path

CASE = "ctf1/real-bug446190"
STALE_LINES = {19790, 20014, 30715}


def differs_only_in_stale_strings(case: Path, binary: str) -> bool:
    want = lzma.decompress((case / "expected.txt.xz").read_bytes()).splitlines()
    for number in STALE_LINES:
        want[number - 1] = re.sub(rb'filename = "[^"]*"', b'filename = ""', want[number - 1])
    return subprocess.check_output([binary, "--clock-seconds", case / "trace"]).splitlines() == want


def main(runner: str, binary: str) -> int:
    failed = not differs_only_in_stale_strings(Path(runner).parent / "corpus" / CASE, binary)
    for flags in ([], ["--rewrite"]):
        done = subprocess.run([runner, binary, *flags], stdout=subprocess.PIPE, text=True)
        known = [line for line in done.stdout.splitlines() if line.startswith(f"FAIL {CASE}: line {min(STALE_LINES)}:")]
        print(done.stdout.replace(f"FAIL {CASE}", f"WRONG EXPECTATION {CASE}"), end="")
        failed |= done.returncode != 0 and not (known and done.stdout.endswith(" 1 failed\n"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
