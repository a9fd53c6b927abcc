"""Which task helps which: first stage × target, and tasks trained together × scored task."""

import re
from collections import defaultdict
from statistics import fmean

from jnlu.reports.describe import AS_LONG_AS
from jnlu.reports.groups import Group, label_of
from jnlu.reports.tables import Table

ALONE = "none"
SHOWN_AS = {"pearson_spearman": ["pearson", "spearman"], "f1": ["exact_match", "f1"]}


def task_matrices(groups: list[Group]) -> list[Table]:
    """Mean dev scores. Groups that differ in more than their plan go into separate tables."""
    cells: dict[tuple[str, str], dict[tuple[str, str], float]] = defaultdict(dict)
    for group in (
        group for group in groups if not re.search(f"{AS_LONG_AS}|^self_training", group.settings["curriculum"])
    ):
        rest = label_of({key: value for key, value in group.own.items() if key != "curriculum"})
        *earlier, last = (stage["tasks"] for stage in group.first.metrics["stages"])
        for task, score in _dev_scores(group).items():
            if len(earlier) <= 1 and len(last) == 1:
                cells["First stage", rest]["+".join(earlier[0]) if earlier else ALONE, task] = score
            if not earlier:
                place = "+".join(last) if len(last) > 1 else ALONE, task
                # A task's score as the target comes before its score as the partner.
                if task == group.task or place not in cells["Trained together", rest]:
                    cells["Trained together", rest][place] = score
    tables, metrics = [], {t: name for group in groups for t, name in group.first.metrics["main_metric"].items()}
    for (title, rest), scores in cells.items():
        plans = sorted({plan for plan, _ in scores}, key=lambda plan: (plan != ALONE, plan))
        tasks = sorted({task for _, task in scores})
        if plans != [ALONE] and len(scores) > 1:
            rows = [[plan, *(scores.get((plan, task)) for task in tasks)] for plan in plans]
            caption = "; ".join(f"{task}: {metrics[task]}" for task in tasks) + "."
            tables.append(Table(f"{title} × dev score {rest}".strip(), [title.lower(), *tasks], rows, caption))
    return tables


def leaderboard(groups: list[Group]) -> Table:
    """For several targets: a row for each model and plan, with the mean dev scores that JGLUE's table gives."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for group in (group for group in groups if "dev" in group.first.predictions):
        each = [run.metrics["scores"][group.task]["dev"] for run in group.runs]
        names = SHOWN_AS.get(group.first.metric, [group.first.metric])
        means = " / ".join(f"{fmean(own[name] for own in each):.3f}" for name in names)
        label = group.label if "model" in group.own else f"{group.settings['model']} {group.label}"
        cells[label][f"{group.task} ({' / '.join(names)})"] = means
    columns = sorted({column for row in cells.values() for column in row})
    rows = [[label, *map(row.get, columns)] for label, row in cells.items() if len(columns) > 1]
    return Table("Dev scores by target", ["", *columns], rows)


def _dev_scores(group: Group) -> dict[str, float]:
    """Of the tasks that were scored on all their dev rows. A part of them would be no match for the other cells."""
    metrics = group.first.metrics
    return {
        task: fmean(run.metrics["scores"][task]["dev"][metrics["main_metric"][task]] for run in group.runs)
        for task, splits in metrics["scores"].items()
        if "dev" in splits and metrics["rows"][task]["dev"]["scored"] == metrics["rows"][task]["dev"]["rows"]
    }
