"""Some rows' features, as secrets. Nothing here opens anything, and no party is told who holds which cell."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData, Region, RoleInput, regions_of
from ppsvm_common.mpc import Engine, Fixed
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import Basis, lengths
from ppsvm_common.secure_svm.features.bounds import BASE_BITS, KERNEL_BITS, SUM_BITS, Bounds
from ppsvm_common.secure_svm.inputs import at_party


async def whole_row_features(engine: Engine, own: RoleInput, basis: Basis, rows: Indices) -> Fixed:
    """In a horizontal study, each party works out its own rows' features, and masks them."""
    shape, every_feature, bits = (len(rows), basis.width), np.arange(basis.width), basis.bounds.fraction_bits

    def features(local: LocalData) -> Ring:
        table, share = np.zeros((len(rows), basis.landmarks.shape[1])), np.zeros(shape, np.uint64)
        for places, columns, cells in _own_cells(local, rows):
            table[np.ix_(places, columns)] = cells
        if len(held := _held(local.blocks, rows)):
            share[held] = to_ring(basis.features(table[held]), bits)
        return share

    regions = [[Region(_held(regions, rows), every_feature)] for regions in regions_of(own)]
    return Fixed(engine, await engine.input_cells(await at_party(own, features), shape, regions), bits)


async def split_row_features(engine: Engine, own: RoleInput, basis: Basis, rows: Indices) -> Fixed:
    """In any partition, the kernel values are worked out on shares, and then multiplied by the public whitening."""
    values = await kernel_values(engine, own, basis.kernel, basis.landmarks, rows, basis.bounds.longest_bits)
    whitened = await values.matmul_public(basis.whitening, basis.whitening_bits)
    return await whitened.rescale(to=basis.bounds.fraction_bits)


async def kernel_values(
    engine: Engine,
    own: RoleInput,
    kernel: Kernel,
    landmarks: Floats,
    rows: Indices,
    longest_bits: int,
    bits: int = KERNEL_BITS,
) -> Fixed:
    """Return k(x, l) / sqrt(k(l, l)) for each row and landmark, with bits - longest_bits fraction bits.

    No row is longer than 2^longest_bits. Every factor is scaled into [-1, 1], so no product of two can wrap.
    """
    if kernel.name == "rbf":
        return await rbf_values(engine, own, kernel, landmarks, rows, bits // 2)
    return await _polynomial_values(engine, own, kernel, landmarks, rows, longest_bits, bits)


async def total_squared_length(engine: Engine, own: RoleInput, kernel: Kernel, bounds: Bounds, rows: Indices) -> Fixed:
    """Sum a polynomial's k(x, x) over the rows."""

    def squares(local: LocalData) -> Ring:
        total = np.full(len(rows), kernel.coef0 if engine.role.index == 0 else 0.0)
        for places, _, cells in _own_cells(local, rows):
            total[places] += kernel.gamma * np.einsum("ij,ij->i", cells, cells)
        return to_ring(total / 4.0 ** (bounds.longest_bits / kernel.degree), BASE_BITS)

    bases = Fixed(engine, engine.input(await at_party(own, squares), (len(rows),)), BASE_BITS)
    return (await _power(bases, kernel.degree, SUM_BITS)).sum().ldexp(2 * bounds.longest_bits)


async def rbf_values(
    engine: Engine,
    own: RoleInput,
    kernel: Kernel,
    landmarks: Floats,
    rows: Indices,
    factor_bits: int,
    weights: Floats | None = None,
) -> Fixed:
    """Squared distances add over cells, so a kernel value is the product of one factor from each party.

    A party brings a factor for every row, 1 where it holds no cell of it. The last party, whose product is not
    truncated, also multiplies in the landmarks' `weights`.
    """
    shape = (len(rows), len(landmarks))
    everything = [Region(np.arange(shape[0]), np.arange(shape[1]))]

    def factors(local: LocalData) -> Ring:
        product = np.ones(shape)
        for places, columns, cells in _own_cells(local, rows):
            product[places] *= kernel_matrix(kernel, cells, landmarks[:, columns])
        if weights is not None and engine.role.index == engine.role.parties - 1:
            product *= weights
        return to_ring(product, factor_bits)

    own_factors = await at_party(own, factors)

    async def factor_of(party: int) -> Fixed:
        known = range(engine.role.parties) if engine.role.index is None else [engine.role.index]
        regions = [everything if role == party else [] for role in known]
        cells = await engine.input_cells(own_factors if engine.role.index == party else None, shape, regions)
        return Fixed(engine, cells, factor_bits)

    product = await factor_of(0) * await factor_of(1)
    for party in range(2, engine.role.parties):
        product = await factor_of(party) * await product.rescale(to=factor_bits)
    return product


async def _polynomial_values(
    engine: Engine, own: RoleInput, kernel: Kernel, landmarks: Floats, rows: Indices, longest_bits: int, bits: int
) -> Fixed:
    """Dot products add over cells, so each party's part is already its share of the polynomial's base."""
    shape = (len(rows), len(landmarks))
    largest = (2.0**longest_bits * lengths(kernel, landmarks)) ** (1 / kernel.degree)

    def bases(local: LocalData) -> Ring:
        total = np.full(shape, kernel.coef0 if engine.role.index == 0 else 0.0)
        for places, columns, cells in _own_cells(local, rows):
            total[places] += kernel.gamma * cells @ landmarks[:, columns].T
        return to_ring(total / largest, BASE_BITS)

    base = Fixed(engine, engine.input(await at_party(own, bases), shape), BASE_BITS)
    return (await _power(base, kernel.degree, bits)).ldexp(longest_bits)


async def _power(base: Fixed, degree: int, bits: int) -> Fixed:
    power = factor = await base.mask() if degree > 1 else base
    for done in range(1, degree):
        power = factor * (power if done == 1 else await power.rescale(to=BASE_BITS))
    return await power.truncate(to=bits)


def _own_cells(local: LocalData, rows: Indices) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield, for each block that has some of these rows, their places among them, its features, and the cells."""
    for block in local.blocks:
        places, positions = _overlap(block, rows)
        if len(places) and len(block.features):
            yield places, block.features, block.values[positions]


def _held(regions: Sequence[Region], rows: Indices) -> Indices:
    """Find the places, among these rows, of those that lie in any of the regions."""
    held = np.zeros(len(rows), np.bool_)
    for region in regions:
        held[_overlap(region, rows)[0]] = True
    return np.flatnonzero(held)


def _overlap(region: Region, rows: Indices) -> tuple[Indices, Indices]:
    """Find where the common rows stand among `rows`, and where in the region."""
    positions = np.searchsorted(region.rows, rows)
    places = np.flatnonzero(np.searchsorted(region.rows, rows, "right") > positions)
    return places, positions[places]
