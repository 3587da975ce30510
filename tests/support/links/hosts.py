"""Hosts that are network namespaces. They are wired only to each other, and vanish with the process that holds them."""

import contextlib
import shutil
import subprocess


def why_not():
    """The reason why this machine cannot make such hosts, or None."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip", "nft") if not shutil.which(tool)]:
        return f"needs {', '.join(missing)} (Debian: util-linux, iproute2, nftables)"
    trial = "ip link add name near type veth peer name far && nft add table inet faults"
    done = subprocess.run(["unshare", "--net", "sh", "-c", trial], capture_output=True, text=True)
    return f"network namespaces are not permitted: {done.stderr.strip()}" if done.returncode else None


class Host:
    def __init__(self, pid):
        self.pid = pid
        self.launcher = ["nsenter", f"--target={pid}", "--net"]
        self.run("ip link set lo up")
        self.run("nft add table inet faults")
        self.run("nft add chain inet faults arriving { type filter hook input priority 0 ; }")

    def run(self, command):
        return subprocess.run([*self.launcher, *command.split()], check=True, capture_output=True, text=True).stdout

    def connect(self, other, number):
        """Lay a link to the other host, and return that host's address on it."""
        self.run(f"ip link add name link{number} type veth peer name link{number} netns {other.pid}")
        for last, host in enumerate((self, other), 1):
            host.run(f"ip address add 192.0.2.{4 * number + last}/30 dev link{number}")
            host.run(f"ip link set link{number} up")
        return f"192.0.2.{4 * number + 2}"

    def drop(self, number, which=""):
        """Silently drop packets that arrive over a link."""
        self.run(f"nft add rule inet faults arriving iifname link{number} {which} counter drop")

    def block_inbound(self):
        """Drop every attempt to open a connection to this host."""
        self.run("nft add rule inet faults arriving tcp flags & (syn | ack) == syn drop")

    def dropped(self):
        words = self.run("nft list chain inet faults arriving").split()
        return sum(int(words[at + 1]) for at, word in enumerate(words) if word == "packets")

    def heal(self):
        self.run("nft flush chain inet faults arriving")


@contextlib.contextmanager
def host():
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        assert holder.stdout.readline()  # Only now is it in its own namespace.
        yield Host(holder.pid)
