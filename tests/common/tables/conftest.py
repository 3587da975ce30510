import pytest

from ppsvm_common.errors import BadInput
from ppsvm_common.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read that."""

    def save_and_read(content, name="patients.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return save_and_read


@pytest.fixture
def refusal():
    """The error that a call raises. Each of `secrets` is in its message and stays out of its public wording."""

    def refused(call, *secrets):
        with pytest.raises(BadInput) as caught:
            call()
        for secret in secrets:
            assert secret in str(caught.value)
            assert secret not in caught.value.for_others().text
        return caught.value

    return refused
