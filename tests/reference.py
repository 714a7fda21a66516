"""The definition of the answer, written naively and sharing no code with the product.

A row is a list of cells: a float or None in a number column, a string in a category column.
"""

import math
import statistics
from collections import Counter


def tied(a, b):
    return math.isclose(a, b, rel_tol=1e-9)


def quantile(value, training):
    """From 0 to 1, for a column short enough that every value is a knot. A gap is the median."""
    present = sorted(cell for cell in training if cell is not None)
    value = (
        statistics.median(present) if value is None else min(max(value, present[0]), present[-1])
    )
    knots = [
        present[round(i * (len(present) - 1) / (len(training) - 1))] for i in range(len(training))
    ]

    def rank(knot):
        return statistics.mean(i for i, other in enumerate(knots) if other == knot) / (
            len(knots) - 1
        )

    below, above = max(x for x in knots if x <= value), min(x for x in knots if x >= value)
    share = (value - below) / (above - below) if above > below else 0
    return rank(below) + share * (rank(above) - rank(below))


class Reference:
    def __init__(
        self,
        rows,
        targets,
        *,
        k,
        metric="euclidean",
        p=2,
        weights="uniform",
        scale="none",
        balanced=False,
        row_weights=None,
    ):
        self.rows, self.targets = rows, targets
        self.k, self.metric, self.p, self.weights, self.balanced = k, metric, p, weights, balanced
        self.row_weights = row_weights or [1] * len(rows)
        self.columns = []  # (position, median, size); the last two are None for a category
        for position, cells in enumerate(zip(*rows, strict=True)):
            present = [cell for cell in cells if cell is not None]
            if scale != "none" and len(set(present)) == 1:
                continue
            if isinstance(present[0], str):
                self.columns.append((position, None, None))
                continue
            size = 1
            if scale != "none":
                size = (
                    max(present) - min(present) if scale == "range" else statistics.pstdev(present)
                )
            self.columns.append((position, statistics.median(present), size))

    def distance(self, row, query):
        differences, pairs = [], []
        for position, median, size in self.columns:
            a, b = (median if cell is None else cell for cell in (row[position], query[position]))
            if size is None:
                differences.append(float(a != b))
            else:
                differences.append(abs(a - b) / size)
                pairs.append((a / size, b / size))
        if self.metric == "cosine":
            left, right = (math.hypot(*side) for side in zip(*pairs, strict=True))
            if not left or not right:
                return 1.0
            half = math.fsum((a / left - b / right) ** 2 for a, b in pairs) / 2
            return 0.0 if half < 1e-24 else half
        largest = max(differences)
        if self.metric == "chebyshev" or not largest:
            return largest
        p = {"euclidean": 2, "manhattan": 1}.get(self.metric, self.p)
        return largest * math.fsum((d / largest) ** p for d in differences) ** (1 / p)

    def distances(self, query):
        return [self.distance(row, query) for row in self.rows]

    def votes(self, query):
        """(distance, target, weight) for every row that has a say."""
        distances = self.distances(query)
        kth = sorted(distances)[self.k - 1]
        inside = [i for i, d in enumerate(distances) if d < kth and not tied(d, kth)]
        edge = [i for i, d in enumerate(distances) if tied(d, kth)]
        places = dict.fromkeys(inside, 1) | dict.fromkeys(edge, (self.k - len(inside)) / len(edge))
        if self.weights == "distance":
            exact = {i: place for i, place in places.items() if distances[i] == 0}
            places = exact or {i: place / distances[i] for i, place in places.items()}
        return [
            (distances[i], self.targets[i], weight * self.row_weights[i])
            for i, weight in places.items()
        ]

    def class_weight(self, label):
        return math.fsum(
            w for w, y in zip(self.row_weights, self.targets, strict=True) if y == label
        )

    def classify(self, query):
        """The winning label, and every voted label's share."""
        sizes, totals, nearest = Counter(self.targets), Counter(), {}
        for distance, label, weight in self.votes(query):
            totals[label] += weight / self.class_weight(label) if self.balanced else weight
            nearest[label] = min(distance, nearest.get(label, math.inf))
        leaders = [label for label in totals if tied(totals[label], max(totals.values()))]
        closest = min(nearest[label] for label in leaders)
        leaders = [label for label in leaders if tied(nearest[label], closest)]
        winner = min(leaders, key=lambda label: (-sizes[label], str(label)))
        return winner, {label: total / sum(totals.values()) for label, total in totals.items()}

    def regress(self, query):
        votes = self.votes(query)
        return math.fsum(y * w for _, y, w in votes) / math.fsum(w for _, _, w in votes)

    def neighbours(self, query):
        """The k nearest rows; among tied ones, the earliest first."""
        left, chosen = dict(enumerate(self.distances(query))), []
        while len(chosen) < self.k:
            least = min(left.values())
            chosen.append(min(i for i, d in left.items() if tied(d, least)))
            del left[chosen[-1]]
        return chosen
