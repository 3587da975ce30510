"""Numeric columns that vary in only a few rows. A Nyström map gives them no weight.

The weight of such a column's product with another would be those few rows' cells of the other.
"""

import dataclasses

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.blocks import LocalData, RoleInput
from ppsvm_common.mpc import Fixed
from ppsvm_common.secure_svm.inputs import SecureJob, at_party
from ppsvm_common.secure_svm.precision import bits_for
from ppsvm_common.study.disclosures import Disclosure


async def near_constant_columns(job: SecureJob) -> list[int]:
    """Open one bit for each numeric column that varies: whether under `min_rows` cells are far from its mean.

    If only k of n cells differ from the rest, then the rest lie within sqrt(k / (n - k)) deviations of the mean.
    """
    engine, encoding, tested, limits, reaches = job.engine, job.summary.encoding, [], [], []
    for index, column in enumerate(encoding.columns):
        if column.kind == "number" and column.deviation:
            limit = min(job.min_rows, column.present // 11 + 1)  # Otherwise no cell of a tiny table would be far.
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

    far = Fixed(engine, engine.input(await at_party(job.own, count_far), features.shape))
    too_few = await (far - np.array(limits)).is_negative(bits_for(encoding.rows + 1))
    return [index for index, bit in zip(tested, await too_few.open(Disclosure.NEAR_CONSTANT), strict=True) if bit]


def without(own: RoleInput, features: Indices) -> RoleInput:
    """Return a role's input with zeros in these features."""
    if not isinstance(own, LocalData) or not len(features):
        return own
    blocks = [
        dataclasses.replace(block, values=block.values * ~np.isin(block.features, features)) for block in own.blocks
    ]
    return dataclasses.replace(own, blocks=blocks)
