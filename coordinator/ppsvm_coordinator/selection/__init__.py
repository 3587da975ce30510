"""Validation, tuning and probabilities where the rows, or a factor of their kernel, are at hand."""

from ppsvm_coordinator.selection.cluster import check_workers
from ppsvm_coordinator.selection.search import select

__all__ = ["check_workers", "select"]
