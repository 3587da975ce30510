"""Studies made with the enrolment commands, on free loopback ports."""

import datetime

from ppsvm.simulation.ports import free_ports
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.identity import Identity
from tests.support.studies import LocalStudy, run


def ok(*args):
    result = run(*args)
    assert result.code == 0, result.out + result.err
    return result


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def halves(frame):
    return {"north": frame[: len(frame) // 2].copy(), "south": frame[len(frame) // 2 :].copy()}


class Enrolled(LocalStudy):
    """`tables` maps each party's name to a frame, or to a list of frames. `allow=None` leaves the default policy."""

    def __init__(
        self, root, tables, split="horizontal", *flags, allow="kernel", label="label", joined=True, dialling_out=()
    ):
        self.root, self.coordinator = root, root / "hub"
        self.dialling_out = dialling_out
        flags += ("--address", f"127.0.0.1:{free_ports(1)[0]}") * bool(dialling_out)
        cards = [self.init(name, frames, allow) for name, frames in tables.items()]
        ok("study", "create", self.coordinator, *cards, "--split", split, "--label", label, *flags)
        if joined:
            self.join_all()

    @property
    def study(self):
        return StudyConfig.read_toml(self.file)

    @property
    def file(self):
        return self.coordinator / "study.toml"

    @property
    def parties(self):
        return [self.root / name for name in self.study.party_names]

    @property
    def fingerprint(self):
        return ok("study", "show", self.coordinator, "--json").json["fingerprint"]

    def init(self, name, frames, allow="kernel"):
        tables = []
        for at, frame in enumerate(frames if isinstance(frames, list) else [frames]):
            frame.to_csv(self.root / f"{name}-{at}.csv", index=False)
            tables += ["--table", self.root / f"{name}-{at}.csv"]
        address = [] if name in self.dialling_out else ["--address", f"127.0.0.1:{free_ports(1)[0]}"]
        policy = ["--allow", allow] if allow else []
        made = ok("party", "init", self.root / name, *tables, *address, *policy, "--json")
        return made.json["card"]

    def join(self, name, fingerprint=None):
        return run("study", "join", self.root / name, self.file, "--fingerprint", fingerprint or self.fingerprint)

    def join_all(self):
        fingerprint = self.fingerprint
        for name in self.study.party_names:
            assert self.join(name, fingerprint).code == 0

    def date_certificate(self, name, starts, ends):
        """In every copy of the study, make a member's certificate last from and to these days from now."""
        member = next(member for member in self.study.members if member.name == name)
        folder = self.coordinator if name == "coordinator" else self.root / name
        issued = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=starts + 1)
        dated = Identity.load(folder / "key.pem").certify(name, ends - starts - 1, issued)
        for copy in self.root.glob("*/study.toml"):
            edit(copy, member.certificate, dated)
