"""The best global hypothesis: a maximum-weight independent set of leaves, as a binary program for HiGHS."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csc_array

from msf.pipeline.media.boxes import Floats, Integers

MAX_NODES = 200  # of branch and bound; past them, the best set so far stands


def heaviest_set(weights: Floats, claims: Integers) -> Integers:
    """The rows of `claims` with the greatest total weight of which no two hold one number. -1 claims nothing.

    A row's first claim is its tree. Most trees can simply keep their heaviest row, so only those whose choices collide
    go to the solver, with more added until nothing collides. That is exact: the others could not do better.
    """
    rows = np.flatnonzero(weights > 0)
    rows = rows[np.argsort(-weights[rows], kind="stable")]
    _, heaviest, tree_of = np.unique(claims[rows, 0], return_index=True, return_inverse=True)
    chosen, is_contested = heaviest, np.zeros(len(heaviest), bool)
    while len(colliding := _colliding(claims[rows[chosen]])):
        is_contested[tree_of[chosen[colliding]]] = True
        rivals = np.flatnonzero(is_contested[tree_of])
        solved = rivals[_solve(weights[rows[rivals]], claims[rows[rivals]])]
        chosen = np.concatenate([heaviest[~is_contested], solved])
    return np.sort(rows[chosen])


def _colliding(claims: Integers) -> Integers:
    """The rows that hold a number which another holds too."""
    held = np.sort(claims[claims >= 0])
    twice = held[1:][held[1:] == held[:-1]]
    return np.flatnonzero(np.isin(claims, twice).any(1)) if len(twice) else twice


def _solve(weights: Floats, claims: Integers) -> Integers:
    """All rows that claim one thing exclude each other, and one constraint says so.

    These cliques make the relaxation tight: its solution is nearly always integral, and then no branching is needed.
    """
    held = claims >= 0
    things, which = np.unique(claims[held], return_inverse=True)
    starts = np.append(0, held.sum(1).cumsum())
    matrix = csc_array((np.ones(len(which)), which, starts), (len(things), len(claims)))
    problem = {"c": -weights, "constraints": LinearConstraint(matrix, ub=1), "bounds": Bounds(0, 1)}
    shares = milp(**problem, options={"presolve": False}).x
    if np.abs(shares - shares.round()).max() > 1e-6:
        integral = milp(**problem, integrality=1, options={"mip_rel_gap": 0, "node_limit": MAX_NODES}).x
        shares = shares if integral is None else integral
    return np.flatnonzero(shares > 0.5 + 1e-6)  # of two rivals, at most one has more than half
