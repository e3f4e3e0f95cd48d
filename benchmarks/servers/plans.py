"""The shapes of the cases: how many nodes there are, their load, and which have the incident."""

from __future__ import annotations

from typing import Literal, NamedTuple

STEPS = 6  # A leak is made in this many steps, and a series has a snapshot after each.


class Plan(NamedTuple):
    name: str
    description: str
    loads: tuple[float, ...]  # for each node, as a multiple of the program's ordinary load
    faulty: tuple[int, ...] = ()  # indexes into `loads`
    # "now" is every kind of profile, after the leak. "busy" is the same, while the incident's
    # request runs in a loop. "series" is snapshots without CPU. "heap" is one bare heap profile.
    takes: Literal["now", "busy", "series", "heap"] = "now"


ONE_OF_THREE = Plan("one", "It happens on one of three nodes.", (1, 0.8, 1.2), (1,))
TWO_OF_FOUR = Plan("two", "It happens on two of four nodes.", (1, 1.1, 0.9, 1), (0, 2))
GROWING = Plan("series", "It goes on over snapshots, on one of three.", (1, 1, 1), (2,), "series")
GROWING_ALONE = Plan("alone", "It goes on over snapshots of the only node.", (1,), (0,), "series")
SINGLE = Plan("single", "The dump is one heap profile.", (1,), (0,), "heap")
BUSY_OF_TWO = Plan("pair", "It loops on one of two nodes.", (1, 1), (1,), "busy")
BUSY_OF_FOUR = Plan("busy", "It loops on one of four nodes.", (0.8, 1, 1.2, 1), (0,), "busy")

HEALTHY = (
    Plan("even", "Three nodes have the same load.", (1, 1, 1)),
    Plan("uneven", "Five nodes have 60% to 140% of the usual load.", (1, 1.4, 0.6, 0.8, 1.2)),
    Plan("leader", "One of three nodes takes the clients' requests.", (1, 0, 0)),
    Plan("warm-up", "Snapshots of three nodes from their start.", (1, 1.2, 0.8), takes="series"),
    Plan("idle", "Two nodes have no load.", (0, 0)),
)
