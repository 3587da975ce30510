"""Arithmetic on secret shares in Z_2^64. Every role runs the same program; docs/shares.md says who sees what."""

from ppsvm_common.mpc.engine import Engine
from ppsvm_common.mpc.roles import DealerRole, PartyRole, Role
from ppsvm_common.mpc.values import Masked, Shared, concatenate

__all__ = ["DealerRole", "Engine", "Masked", "PartyRole", "Role", "Shared", "concatenate"]
