"""Scores on the rows that a plan's training files have, and on the rest."""

from collections import defaultdict
from typing import Any

import numpy as np

from jnlu.reports.comparison import Line, interval
from jnlu.reports.statistics import compare
from jnlu.reports.tables import Table


def overlap_table(lines: list[Line]) -> Table:
    """All groups that were scored on the same rows get the same two parts, so that plans compare within each."""
    alike = defaultdict(list)
    for line in lines:
        if line.group.first.can_score_parts(line.split):
            alike[line.group.task, line.split, line.group.rows_identity(line.split)].append(line)
    rows: list[list[Any]] = []
    for (task, split, _), own in alike.items():
        seen = np.any([line.group.first.predictions[split].in_training_data for line in own], axis=0)
        for name, part in (("overlapping", seen), ("other", ~seen)) if seen.any() and not seen.all() else ():
            samples = {line.group: line.group.sample_on(split, part) for line in own}
            for line in own:
                sample, other = samples[line.group], line.baseline is not line.group and line.baseline
                difference = compare(sample, samples[other]) if other and other in samples else None
                mean = float(sample.scores.mean())
                rows.append([task, split, name, int(part.sum()), line.group.label, mean, *interval(difference)])
    header = ["task", "split", "part", "rows", "group", "mean", "diff", "95% low", "95% high"]
    return Table("Rows that a plan's training files have, before the guard, and the rest", header, rows)
