"""LTTng's daemons, private to one run: a temporary home, loopback ports, and stopped by their pids."""

from __future__ import annotations

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NOBODY = 65534


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Lttng:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.daemons: list[subprocess.Popen[bytes]] = []
        # A root daemon would ignore LTTNG_HOME.
        self.prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] * (os.geteuid() == 0)
        self.env = {**os.environ, "LTTNG_HOME": str(home), "HOME": str(home), "LTTNG_UST_REGISTER_TIMEOUT": "60000"}

    def start(self, *command: str) -> None:
        self.daemons.append(subprocess.Popen([*self.prefix, *command], env=self.env))

    def run(self, *command: str) -> str:
        return subprocess.check_output([*self.prefix, *command], env=self.env, text=True, stderr=subprocess.STDOUT)

    def control(self, *arguments: str) -> None:
        """Run `lttng`, trying again while a daemon is still starting."""
        for _ in range(100):
            try:
                self.run("lttng", "--no-sessiond", *arguments)
                return
            except subprocess.CalledProcessError:
                time.sleep(0.1)
        raise RuntimeError(self.run("lttng", "--no-sessiond", *arguments))

    def record_calls(self, trace: Path, *command: str | Path) -> None:
        """Record a program that is built with -finstrument-functions, and lose nothing."""
        self.control("create", "calls", f"--output={trace}")
        self.control("enable-channel", "-u", "--blocking-timeout=inf", "--subbuf-size=1M", "calls")
        self.control("enable-event", "-u", "-c", "calls", "lttng_ust_*")
        self.control("add-context", "-u", "-c", "calls", "-t", "vpid", "-t", "vtid", "-t", "ip")
        self.control("start")
        preload = "LD_PRELOAD=liblttng-ust-cyg-profile.so liblttng-ust-dl.so"
        self.run("env", "LTTNG_UST_ALLOW_BLOCKING=1", preload, *map(str, command))
        self.control("destroy")

    def ticks(self, *arguments: int) -> float:
        return float(self.run(str(self.home / "tick_cost"), *map(str, arguments)))


@contextmanager
def daemons() -> Iterator[Lttng]:
    source = Path(__file__).parent / "ctf"
    with tempfile.TemporaryDirectory() as home:
        build = ["cc", "-O2", f"-I{source}", "-o", f"{home}/tick_cost", f"{source}/tick_cost.c"]
        subprocess.run([*build, "-llttng-ust", "-ldl", "-pthread"], check=True)
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
        lttng = Lttng(Path(home))
        try:
            lttng.start("lttng-sessiond", "--no-kernel", "--quiet")
            yield lttng
        finally:
            for daemon in lttng.daemons:
                daemon.terminate()
                daemon.wait()
