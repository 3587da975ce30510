"""Arithmetic on secret shares in Z_2^64. Every role runs the same program; docs/secure-training.md explains it."""

from ppsvm_common.mpc.engine import Engine
from ppsvm_common.mpc.fixed_point import Fixed, in_one_round, join
from ppsvm_common.mpc.roles import DealerRole, PartyRole
from ppsvm_common.mpc.values import Masked, Shared, concatenate

__all__ = ["DealerRole", "Engine", "Fixed", "Masked", "PartyRole", "Shared", "concatenate", "in_one_round", "join"]
