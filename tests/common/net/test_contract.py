import runpy
from pathlib import Path

from ppsvm_common.net.transport import SERVICE
from ppsvm_common.steps import Step
from ppsvm_protos import party_pb2

PROTOS = Path(__file__).parents[3] / "protos"


def test_the_generated_code_is_current(tmp_path):
    runpy.run_path(str(PROTOS / "generate.py"))["generate"](tmp_path)
    generated = sorted(path.name for path in (tmp_path / "ppsvm_protos").iterdir())
    assert generated == ["party_pb2.py", "party_pb2.pyi"]
    for name in generated:
        assert (PROTOS / "ppsvm_protos" / name).read_text() == (tmp_path / "ppsvm_protos" / name).read_text()


def test_the_daemon_serves_the_contracts_methods():
    service = party_pb2.DESCRIPTOR.services_by_name["Party"]
    assert service.full_name == SERVICE
    assert {method.name for method in service.methods} == {step.method for step in Step} | {"Pulse"}
