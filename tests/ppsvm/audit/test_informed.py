"""What is hidden from the attacker who knows the rest."""

import numpy as np
import pytest

from ppsvm.audit.informed import Secrets
from ppsvm.audit.sample import draw
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split
from ppsvm_common.data.columns import ColumnOptions
from ppsvm_common.options import SvmOptions
from tests.support.studies import patients


def secrets_of(frame):
    how = Split(partition="horizontal")
    return Secrets.of(draw(table_from(frame), ColumnRoles(label="label"), how, SvmOptions(), ColumnOptions(), 300))


def changed(secrets, bits):
    """The number of cells of each column in which the decoys differ from the members."""
    members = secrets.sample.members
    counts = {name: np.not_equal(members.cells(name), bits.decoys.cells(name)).sum() for name in members.names}
    return {name: count for name, count in counts.items() if count}


def test_every_decoy_has_another_label_and_the_same_cells():
    secrets = secrets_of(patients(375, classes=3))
    assert changed(secrets, secrets.labels) == {"label": 300}


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0), ("no", "yes")])
def test_the_rare_value_is_that_of_a_column_with_two_values(usual, rare):
    frame = patients(375).assign(**{"Rare Trait": np.where(np.arange(375) % 15, usual, rare)})
    secrets = secrets_of(frame)
    assert changed(secrets, secrets.rare_cells) == {"Rare Trait": 300}
    np.testing.assert_array_equal(
        secrets.rare_cells.truth, np.equal(secrets.sample.members.cells("Rare Trait"), str(rare))
    )


def test_without_such_a_column_it_is_a_number_among_the_highest():
    secrets = secrets_of(patients(375)[["a", "label"]])
    cells = secrets.sample.members.numbers("a")
    np.testing.assert_array_equal(secrets.rare_cells.truth, cells >= np.sort(cells)[-15])
