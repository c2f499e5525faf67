"""Path search for a remix: a route from the start of a song to its end with a given length and few, good jumps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..segmentation.hierarchy import Hierarchy
from .jumps import MIN_LOOP_SECONDS, Jump

LENGTH_TOLERANCE_SECONDS = 2.0
MIN_PASSAGE_SECONDS = 5.0  # Of uninterrupted playback at the start, at the end and between two jumps.
# A perfect jump costs 1, and these costs are added.
LOW_QUALITY_COST = 2.0  # For quality 0.
MID_SECTION_COST = 0.25  # For a jump whose destination is not a section boundary.
SHORT_LOOP_COST = 2.0  # For a backward jump shorter than MIN_LOOP_SECONDS, which is an audible repetition.
LENGTH_ERROR_COST = 0.1  # Per second of difference from the requested length.
TIME_STEP_SECONDS = 0.25  # Of the routes that reach a node in the same time step, only the cheapest is extended.
MAX_STATE_COUNT = 8_000_000  # Nodes times time steps, at 16 bytes each. A long recording keeps only its best jumps.


class Route(NamedTuple):
    """The passages of a song that make up a remix.

    Attributes
    ----------
    passages : ndarray, shape (n, 2)
        Start and end in the song, in seconds, of each passage in playing order.
    fades : bool
        Whether the remix fades out because it stops before the end of the song.
    """

    passages: np.ndarray
    fades: bool

    @property
    def duration(self) -> float:
        """Total length of the passages in seconds."""
        return float(np.diff(self.passages).sum())


class _Moves(NamedTuple):
    """(k,) arrays. A move leaves the node `source`, resumes at `resume_time` seconds, and plays to the node `target`.

    A move without a jump resumes at the time of its source, and has zero `cost`.
    """

    source: np.ndarray
    resume_time: np.ndarray
    target: np.ndarray
    cost: np.ndarray


class _SearchTable(NamedTuple):
    """(steps, nodes) arrays on each state's cheapest route: its cost, exact seconds, last move and previous step."""

    cost: np.ndarray
    elapsed: np.ndarray
    last_move: np.ndarray
    previous_step: np.ndarray


def find_route(hierarchy: Hierarchy, jumps: Sequence[Jump], length: float) -> Route:
    """Find the cheapest route of a given length.

    Parameters
    ----------
    hierarchy : Hierarchy
        The analysis of the song.
    jumps : sequence of Jump
        The available jumps.
    length : float
        Requested length in seconds.

    Returns
    -------
    Route
        One that reaches the end of the song within `LENGTH_TOLERANCE_SECONDS` of `length`, if there is any.
        Otherwise one that fades out at exactly `length`.

    Raises
    ------
    InputError
        If `length` exceeds the song's duration and no jump extends the song that far.
    """
    duration = hierarchy.duration
    if abs(duration - length) <= LENGTH_TOLERANCE_SECONDS:
        return Route(np.array([[0, duration]]), fades=False)
    step_count = int((length + LENGTH_TOLERANCE_SECONDS) / TIME_STEP_SECONDS) + 1
    node_times, moves = _build_moves(hierarchy, _select_jumps(jumps, MAX_STATE_COUNT // step_count // 2))
    table = _search_routes(node_times, moves, step_count)

    length_errors = np.abs(table.elapsed[:, -1] - length)
    final_costs = table.cost[:, -1] + LENGTH_ERROR_COST * length_errors
    final_costs[length_errors > LENGTH_TOLERANCE_SECONDS] = np.inf
    if np.isfinite(final_costs).any():
        passages = _build_passages(table, moves, node_times, int(final_costs.argmin()), len(node_times) - 1, duration)
        return Route(passages, fades=False)

    remaining_seconds = (duration - node_times).astype(np.float32)
    can_fade_out = (table.elapsed < length) & (table.elapsed + remaining_seconds >= length)
    fade_costs = np.where(can_fade_out, table.cost, np.inf)
    step, node = divmod(int(fade_costs.argmin()), len(node_times))
    if not np.isfinite(fade_costs[step, node]):
        raise InputError(
            f"cannot be extended from {duration:.0f} to {length:g} s: "
            "no passage has a repeat with the same key, tempo and loudness"
        )
    end_time = node_times[node] + length - table.elapsed[step, node]
    return Route(_build_passages(table, moves, node_times, step, node, end_time), fades=True)


def _select_jumps(jumps: Sequence[Jump], max_count: int) -> list[Jump]:
    """Select the best jump of each lag, then the second best of each, and so on, since routes need varied lags."""
    lag_counts = Counter[int]()
    ranked_jumps = []
    for jump in sorted(jumps, key=lambda jump: -jump.quality):
        lag = jump.second - jump.first
        ranked_jumps.append((lag_counts[lag], -jump.quality, jump))
        lag_counts[lag] += 1
    return [jump for *_, jump in sorted(ranked_jumps)[:max_count]]


def _build_moves(hierarchy: Hierarchy, jumps: Sequence[Jump]) -> tuple[np.ndarray, _Moves]:
    """Build the increasing node times in seconds (0, every jump's source, the duration) and the moves between nodes."""
    first_rows, second_rows, shifts, qualities = np.array(jumps, dtype=float).reshape(-1, 4).T
    first_times = hierarchy.edges[first_rows.astype(int)]
    second_times = hierarchy.edges[second_rows.astype(int)]
    source_times = np.append(first_times, second_times)  # Each jump forward, then each backward.
    destination_times = np.append(second_times, first_times)
    resume_times = destination_times + np.append(shifts, -shifts)

    is_mid_section = ~np.isin(destination_times, hierarchy.best.times)
    is_short_loop = (destination_times < source_times) & (source_times - destination_times < MIN_LOOP_SECONDS)
    costs = 1 + LOW_QUALITY_COST * (1 - np.tile(qualities, 2)) + MID_SECTION_COST * is_mid_section
    costs += SHORT_LOOP_COST * is_short_loop

    is_usable = (source_times >= MIN_PASSAGE_SECONDS) & (resume_times + MIN_PASSAGE_SECONDS <= hierarchy.duration)
    node_times = np.unique([0, *source_times[is_usable], hierarchy.duration])
    nodes = np.arange(len(node_times) - 1)
    moves = _Moves(
        source=np.append(nodes, np.searchsorted(node_times, source_times[is_usable])),
        resume_time=np.append(node_times[:-1], resume_times[is_usable]),
        target=np.append(nodes + 1, np.searchsorted(node_times, resume_times[is_usable] + MIN_PASSAGE_SECONDS)),
        cost=np.append(np.zeros(len(nodes)), costs[is_usable]),
    )
    return node_times, moves


def _search_routes(node_times: np.ndarray, moves: _Moves, step_count: int) -> _SearchTable:
    """Find the cheapest route to each node in each time step, by dynamic programming over the elapsed time."""
    shape = (step_count, len(node_times))
    table = _SearchTable(
        cost=np.full(shape, np.inf, np.float32),
        elapsed=np.zeros(shape, np.float32),
        last_move=np.zeros(shape, np.int32),
        previous_step=np.zeros(shape, np.int32),
    )
    table.cost[0, 0] = 0
    move_seconds = node_times[moves.target] - moves.resume_time
    for step in range(step_count):
        costs = (table.cost[step, moves.source] + moves.cost).astype(np.float32)
        elapsed = table.elapsed[step, moves.source] + move_seconds
        target_steps = np.maximum(elapsed // TIME_STEP_SECONDS, step + 1).astype(int)
        known_costs = table.cost[target_steps.clip(max=step_count - 1), moves.target]
        improving = np.flatnonzero((target_steps < step_count) & (costs < known_costs))
        improving = improving[np.argsort(-costs[improving])]  # Of several writes to one state, the last one stays.
        states = (target_steps[improving], moves.target[improving])
        table.cost[states] = costs[improving]
        table.elapsed[states] = elapsed[improving]
        table.last_move[states] = improving
        table.previous_step[states] = step
    return table


def _build_passages(
    table: _SearchTable, moves: _Moves, node_times: np.ndarray, step: int, node: int, end_time: float
) -> np.ndarray:
    """Backtrack from the state (`step`, `node`) to the (n, 2) passages in seconds, the last ending at `end_time`."""
    reversed_times = [end_time]
    while step:
        move = table.last_move[step, node]
        step = table.previous_step[step, node]
        node = moves.source[move]
        if moves.cost[move]:
            reversed_times += [moves.resume_time[move], node_times[node]]
    return np.array([0, *reversed(reversed_times)]).reshape(-1, 2)
