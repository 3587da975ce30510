"""Jobs of parties that dial out through a buffering relay, each member in its own network namespace. It needs root.

usage: python -m benchmarks.slow_link DATA_FOLDER [--table magic_gamma] [--megabits 2] [--milliseconds 100]
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import frame
from tests.support import daemons
from tests.support.enrolled import edit
from tests.support.links import hosts
from tests.support.studies import PPSVM, LocalStudy

RELAY = """
import sys
from tests.support.links.delay import delayed
with delayed([7443], float(sys.argv[1]) / 1e3, "0.0.0.0", float(sys.argv[2]) * 1e6) as (port,):
    print(port, flush=True)
    sys.stdin.read()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", default="magic_gamma")
    parser.add_argument("--megabits", default="2", help="each way, shared by the three parties")
    parser.add_argument("--milliseconds", default="100", help="of a round trip")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        study = LocalStudy(folder, frame(args.data, args.table), address="127.0.0.1:7443")
        hub = stack.enter_context(hosts.host())
        relaying = [*hub.launcher, sys.executable, "-c", RELAY, args.milliseconds, args.megabits]
        relay = stack.enter_context(subprocess.Popen(relaying, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        port, started = (
            int(relay.stdout.readline()),
            {study.coordinator: daemons.start_hub(study.coordinator, hub.launcher)},
        )
        for at, party in enumerate(study.parties):
            host = stack.enter_context(hosts.host())
            edit(party / "study.toml", "127.0.0.1:7443", f"{host.connect(hub, at)}:{port}")
            host.block_inbound()
            started[party] = daemons.start(party, 3, host.launcher)
        for member, daemon in started.items():
            stack.callback(stack.enter_context(daemon).kill)
            daemons.wait_until_ready(member, daemon)

        def train(mode: str) -> subprocess.Popen[bytes]:
            command = [*hub.launcher, *PPSVM, "train", study.coordinator, "--disclose", mode, "--json"]
            return subprocess.Popen(command, stdout=subprocess.PIPE)

        for mode in "model", "kernel":
            result = json.loads(train(mode).communicate()[0])
            retries = sum("started again" in notice for notice in result["notices"])
            traffic = f"{result['bytes'] / 1e6:.1f} MB in {result['rounds']} rounds"
            print(f"{mode}: {result['seconds']:.0f} s, {traffic}, {retries} retries", flush=True)
        job = train("kernel")
        time.sleep(result["seconds"] / 3)
        started[study.parties[1]].send_signal(signal.SIGSTOP)
        frozen = time.monotonic()
        print(f"A party froze: {json.loads(job.communicate()[0]).get('error')} ({time.monotonic() - frozen:.1f} s)")


if __name__ == "__main__":
    main()
