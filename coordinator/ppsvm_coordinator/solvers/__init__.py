"""Plaintext SVM solvers: LIBSVM's five formulations by decomposition, and the surrogate SVM."""

from ppsvm_coordinator.solvers.solve import Solution, check_problem, check_weighted, solve

__all__ = ["Solution", "check_problem", "check_weighted", "solve"]
