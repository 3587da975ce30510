"""Numeric columns that vary in only a few rows. A feature map gives them no weight.

The weight of such a column's product with another would be those few rows' cells of the other.
"""

import dataclasses

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.data.encoding import Encoding
from ppsvm_common.mpc import Engine
from ppsvm_common.secure_svm.inputs import at_party
from ppsvm_common.secure_svm.precision import bits_for
from ppsvm_common.study.disclosures import Disclosure


async def thin_columns(engine: Engine, own: RoleInput, encoding: Encoding, min_rows: int) -> list[int]:
    """Open one bit for each numeric column that varies: whether under `min_rows` cells are far from its mean.

    If only k of n cells differ from the rest, then the rest lie within sqrt(k / (n - k)) deviations of the mean.
    """
    tested, limits, reaches = [], [], []
    for index, column in enumerate(encoding.columns):
        if column.kind == "number" and column.deviation:
            limit = min(min_rows, column.present // 11 + 1)  # Or in a tiny table no cell would be far.
            deviation = column.deviation / encoding.shift_and_divisor(column)[1]
            tested.append(index)
            limits.append(limit)
            reaches.append(deviation * np.sqrt((limit - 0.5) / (column.present - limit + 0.5)))
    if not tested:
        return []
    features = encoding.features_of(tested)

    def count_far(local: LocalData) -> Ring:
        means, reach, counts = encoding.feature_moments()[0], *np.zeros((2, encoding.features))
        reach[features] = reaches
        for block in local.blocks:
            counts[block.features] += (np.abs(block.values - means[block.features]) > reach[block.features]).sum(axis=0)
        return np.array(counts[features], np.uint64)

    spare = engine.input(await at_party(own, count_far), features.shape) - engine.integers(limits)
    is_thin = await engine.open(await engine.is_negative(spare, bits_for(encoding.rows + 1)), Disclosure.NEAR_CONSTANT)
    return [index for index, thin in zip(tested, is_thin, strict=True) if thin]


def without(own: RoleInput, features: Indices) -> RoleInput:
    """With zeros in these features."""
    if not isinstance(own, LocalData) or not len(features):
        return own
    blocks = [
        dataclasses.replace(block, values=block.values * ~np.isin(block.features, features)) for block in own.blocks
    ]
    return dataclasses.replace(own, blocks=blocks)
