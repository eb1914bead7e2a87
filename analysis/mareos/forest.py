"""Breiman's random forest with the defaults of R's randomForest, grown only where it is asked.

A branch that no test row enters cannot change a prediction, so it is not grown. Each node draws
its features from a seed that depends on its place in the tree alone: the forest is the same
function of the training rows, whichever test rows come with them.
"""

import numpy as np
from numpy.typing import NDArray

from evensite.methods.arrays import Doubles, Mask, Singles
from evensite.methods.compiled import kernel

TREES = 500

Unsigned = NDArray[np.uint32]

_ONE = np.uint64(1)
# A de Bruijn sequence finds the lowest set bit of a word; LLVM turns it into one instruction.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT = np.argsort([(int(_DE_BRUIJN) << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uint8)


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The next number of the SplitMix64 generator."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _below(state: np.uint64, limit: int) -> np.uint64:
    return ((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)


@kernel(fastmath=True)
def _best_split(
    rank: Unsigned,
    order: Unsigned,
    values: Doubles,
    rows: Unsigned,
    counts: Singles,
    size: np.float32,
    positives: np.float32,
    features: Unsigned,
    bits: NDArray[np.uint64],
) -> tuple[int, float]:
    """The feature and threshold that lower the Gini impurity most; feature -1 if all are flat."""
    best, chosen, threshold = np.float32(-1), -1, 0.0
    for feature in features:
        # Marking the rows' ranks in a bit set and reading it back sorts them in linear time.
        for row in rows:
            place = np.uint64(rank[feature, row])
            bits[place >> np.uint64(6)] |= _ONE << (place & np.uint64(63))
        left, surplus, last = np.float32(0), np.float32(0), np.inf
        for block in range(bits.size):
            word = bits[block]
            bits[block] = 0
            while word:
                lowest = word & (~word + _ONE)
                word &= word - _ONE
                place = np.uint64(64 * block) + _BIT[(lowest * _DE_BRUIJN) >> np.uint64(58)]
                value = values[feature, place]
                # The fall in impurity is proportional to surplus^2 / (left * right).
                balance = left * (size - left)
                if surplus * surplus > best * balance and value > last:
                    best, chosen = surplus * surplus / balance, int(feature)
                    threshold = last + (value - last) / 2
                row = order[feature, place]
                left += counts[row, 0]
                surplus += counts[row, 1] * size - counts[row, 0] * positives
                last = value
    return chosen, threshold


@kernel
def _partition(rows: Unsigned, column: Doubles, threshold: float) -> int:
    """Move the rows at or under the threshold to the front, and count them."""
    front = np.uint64(0)
    for i in range(rows.size):
        row = rows[i]
        rows[i] = rows[front]
        rows[front] = row
        front += np.uint64(column[row] <= threshold)
    return int(front)


@kernel
def _add_tree(
    train: Doubles,
    rank: Unsigned,
    order: Unsigned,
    values: Doubles,
    response: Mask,
    test: Doubles,
    asked: Unsigned,
    state: np.uint64,
    votes: NDArray[np.int64],
) -> None:
    """Grow one tree on a bootstrap sample, and add its vote of +1 or -1 for the `asked` rows."""
    columns, n = train.shape
    counts = np.zeros((n, 2), np.float32)
    for draw in range(n):
        row = _below(_mix(state + np.uint64(draw)), n)
        counts[row, 0] += 1
        counts[row, 1] += response[row]
    rows = np.flatnonzero(counts[:, 0]).astype(np.uint32)
    bits = np.zeros(n // 64 + 1, np.uint64)
    features = np.empty(columns, np.uint32)
    tried = int(np.sqrt(columns))
    nodes = [(0, rows.size, 0, asked.size, _mix(~state))]
    while nodes:
        start, stop, first, end, state = nodes.pop()
        members = rows[start:stop]
        size, positives = np.float32(0), np.float32(0)
        for row in members:
            size += counts[row, 0]
            positives += counts[row, 1]
        feature, threshold = -1, 0.0
        if 0 < positives < size:
            for k in range(columns):
                features[k] = k
            for k in range(tried):
                state = _mix(state)
                other = k + np.int64(_below(state, columns - k))
                features[k], features[other] = features[other], features[k]
            feature, threshold = _best_split(
                rank, order, values, members, counts, size, positives, features[:tried], bits
            )
        middle = start if feature < 0 else start + _partition(members, train[feature], threshold)
        if middle in (start, stop):
            for row in asked[first:end]:
                votes[row] += int(2 * positives > size) - int(2 * positives < size)
            continue
        split = first + _partition(asked[first:end], test[feature], threshold)
        if split > first:
            nodes.append((start, middle, first, split, _mix(state)))
        if split < end:
            nodes.append((middle, stop, split, end, _mix(~state)))


def random_forest(train: Doubles, response: Mask, test: Doubles, seed: int) -> Mask:
    """Majority vote of 500 unpruned Gini trees that try floor(sqrt(features)) features a node."""
    by_feature, test_by_feature = np.ascontiguousarray(train.T), np.ascontiguousarray(test.T)
    order = np.argsort(by_feature, axis=1, kind="stable").astype(np.uint32)
    rank = np.argsort(order, axis=1).astype(np.uint32)
    values = np.take_along_axis(by_feature, order, axis=1)
    votes = np.zeros(len(test), np.int64)
    for grown, state in enumerate(np.random.SeedSequence(seed).generate_state(TREES, np.uint64)):
        # A row whose lead the remaining trees cannot overturn is decided.
        asked = np.flatnonzero(np.abs(votes) <= TREES - grown).astype(np.uint32)
        if not asked.size:
            break
        _add_tree(by_feature, rank, order, values, response, test_by_feature, asked, state, votes)
    return votes > 0
