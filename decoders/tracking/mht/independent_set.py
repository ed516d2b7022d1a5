"""The best global hypothesis: a maximum-weight independent set of leaves, as a binary program for HiGHS."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csc_array

from msf.pipeline.media.boxes import Floats, Integers

MAX_NODES = 200  # of branch and bound; past them, the best set so far stands


def heaviest_set(weights: Floats, claims: Integers) -> Integers:
    """The rows of `claims` with the greatest total weight of which no two hold one number. -1 claims nothing.

    All rows that claim one thing exclude each other, and one constraint says so. These cliques make the relaxation
    tight: its solution is nearly always integral, and then no branching is needed.
    """
    if not len(rows := np.flatnonzero(weights > 0)):
        return rows
    held = claims[rows] >= 0
    things, which = np.unique(claims[rows][held], return_inverse=True)
    starts = np.append(0, held.sum(1).cumsum())
    matrix = csc_array((np.ones(len(which)), which, starts), (len(things), len(rows)))
    problem = {"c": -weights[rows], "constraints": LinearConstraint(matrix, ub=1), "bounds": Bounds(0, 1)}
    shares = milp(**problem, options={"presolve": False}).x
    if np.abs(shares - shares.round()).max() > 1e-6:
        integral = milp(**problem, integrality=1, options={"mip_rel_gap": 0, "node_limit": MAX_NODES}).x
        shares = shares if integral is None else integral
    return np.asarray(rows[shares > 0.5 + 1e-6])  # of two rivals, at most one has more than half
