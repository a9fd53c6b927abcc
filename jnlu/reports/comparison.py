"""Each group's score, and its difference from its baseline."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from operator import itemgetter
from statistics import fmean
from typing import Any

from jnlu.reports.groups import Group
from jnlu.reports.statistics import ALPHA, Difference, compare, holm
from jnlu.reports.tables import Table


@dataclass
class Line:
    group: Group
    split: str
    baseline: Group | None
    difference: Difference | None = None
    p_corrected: float | None = None

    @property
    def comparable(self) -> bool:
        return self.baseline is not None and self.group.rows_identity(self.split) == self.baseline.rows_identity(
            self.split
        )

    @property
    def has_seeds(self) -> bool:
        return self.baseline is not None and min(len(self.group.runs), len(self.baseline.runs)) > 1

    @property
    def verdict(self) -> str:
        if self.baseline is None:
            return "no baseline"
        if self.baseline is self.group:
            return "baseline"
        if not self.comparable:
            return "not compared: scored on other rows"
        if self.difference is None or self.p_corrected is None:
            return "can't tell from one seed"
        if self.p_corrected >= ALPHA:
            return "no clear difference"
        return "better" if self.group.first.sign * self.difference.value > 0 else "worse"

    @property
    def marks(self) -> list[str]:
        """What a reader must know before trusting the line."""
        group, metrics = self.group, self.group.first.metrics
        marks = ["one seed"] * (len(group.runs) == 1) + ["overlap kept"] * metrics["overlap_kept"]
        marks += [f"{len(group.first.other_folds) + 1} folds pooled"] * bool(group.first.other_folds)
        seeds = (group.settings.get(f"curriculum.stages.{number}.seed") for number in range(len(metrics["stages"])))
        marks += [f"all seeds share stage {number}" for number, seed in enumerate(seeds, 1) if seed is not None]
        if self.split == "dev":
            marks += [f"dev chose the {choice}" for choice in metrics["dev_chose"]]
        marks += [
            f"seed {run.seed} collapsed to one answer" for run in group.runs if run.predictions[self.split].collapsed
        ]
        if self.baseline and group.target_rows != self.baseline.target_rows:
            marks.append("other target rows")
        if self.baseline and group.steps != self.baseline.steps:
            marks.append(f"{group.steps:,.0f} steps against {self.baseline.steps:,.0f}")
        if self.difference and group.sample(self.split).pseudo is None:
            marks.append("seed noise only")
        return marks

    def as_json(self) -> dict[str, Any]:
        sample = self.group.sample(self.split)
        return {
            "task": self.group.task,
            "group": self.group.label,
            "split": self.split,
            "metric": self.group.first.metric,
            "seeds": sample.seeds,
            "scores": sample.scores.tolist(),
            "mean": float(sample.scores.mean()),
            "sd": float(sample.scores.std(ddof=1)) if len(sample.seeds) > 1 else None,
            "baseline": self.baseline and self.baseline.label,
            "difference": self.difference and asdict(self.difference) | {"p_corrected": self.p_corrected},
            "verdict": self.verdict,
            "marks": self.marks,
            "settings": self.group.own,
            "runs": [str(run.folder.path) for run in self.group.runs],
        }


def compare_groups(groups: list[Group], baselines: dict[str, Group]) -> list[Line]:
    lines = []
    for split in ("dev", "test"):
        own = [Line(group, split, baselines.get(group.task)) for group in groups if split in group.first.predictions]
        for line in own:
            if line.baseline and line.baseline is not line.group and line.comparable:
                line.difference = compare(line.group.sample(split), line.baseline.sample(split))
        tested = [(line, line.difference.p) for line in own if line.difference and line.has_seeds]
        for (line, _), corrected in zip(tested, holm([p for _, p in tested]), strict=True):
            line.p_corrected = corrected
        lines += own
    return sorted(lines, key=lambda line: line.group.task)


def _baselines(lines: list[Line]) -> list[tuple[Line, dict[str, Any]]]:
    """The answers that need no model, once for each set of scored rows."""
    firsts = {(line.group.task, line.split, line.group.rows_identity(line.split)): line for line in reversed(lines)}
    each = ((line, own) for line in reversed(firsts.values()) for own in line.group.first.metrics["baselines"])
    return [(line, own) for line, own in each if (own["task"], own["split"]) == (line.group.task, line.split)]


def _baseline_rows(lines: list[Line]) -> list[list[Any]]:
    return [
        [own["task"], own["split"], own["name"], metric, own["scores"].get(metric), *[None] * 8]
        for line, own in _baselines(lines)
        for metric in [line.group.first.metric]
    ]


def metric_table(lines: list[Line]) -> Table:
    """Every metric's mean over the seeds."""
    rows = [
        (
            [line.group.task, line.split, line.group.label],
            [run.metrics["scores"][run.task][line.split] for run in line.group.runs],
        )
        for line in lines
    ]
    rows += [([own["task"], own["split"], own["name"]], [own["scores"]]) for _, own in _baselines(lines)]
    names = list(dict.fromkeys(name for _, each in rows for name in each[0]))
    cells = [
        [*place, *(fmean(own[n] for own in each) if n in each[0] else None for n in names)] for place, each in rows
    ]
    return Table("Every metric", ["task", "split", "group", *names], sorted(cells, key=lambda row: row[:2]))


def interval(difference: Difference | None) -> list[float | None]:
    return [difference.value, difference.low, difference.high] if difference else [None] * 3


def score_table(lines: list[Line]) -> Table:
    header = ["task", "split", "group", "metric", "mean", "sd", "seeds", "diff", "95% low", "95% high", "p (Holm)"]
    rows = []
    for line in lines:
        described = [*itemgetter(*header[:6])(line.as_json()), len(line.group.runs)]
        rows.append([*described, *interval(line.difference), line.p_corrected, line.verdict, "; ".join(line.marks)])
    rows += _baseline_rows(lines)
    return Table("Scores", [*header, "verdict", "notes"], rows)
