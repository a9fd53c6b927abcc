"""For each target, the one table that a paper would print."""

from collections import defaultdict
from pathlib import Path

from jnlu.reports.comparison import Line
from jnlu.reports.describe import AS_LONG_AS
from jnlu.reports.groups import Group, label_of
from jnlu.reports.tables import Bold, Table

# The caption has the seeds and the test, and the steps are in the full table.
ELSEWHERE = ("one seed", " steps against ")
CAPPED = {"limit": "training rows were capped", "max_scored_rows": "scored rows were capped"}


def paper_tables(lines: list[Line]) -> list[Table]:
    by_task: dict[tuple[str, str], dict[Group, dict[str, Line]]] = defaultdict(lambda: defaultdict(dict))
    for line in lines:
        by_task[line.group.task, line.group.first.metric][line.group][line.split] = line
    return [_table(groups) for groups in by_task.values()]


def _table(groups: dict[Group, dict[str, Line]]) -> Table:
    first = next(iter(groups)).first
    splits = [split for split in ("dev", "test") if any(split in own for own in groups.values())]
    # Dev picks the best, so that test chooses nothing.
    rivals = [group for group, own in groups.items() if "dev" in own and own["dev"].comparable]
    merits = {group: first.sign * group.sample("dev").scores.mean() for group in rivals if len(rivals) > 1}
    rows = []
    for group, own in groups.items():
        cells = [_mean(own[split]) if split in own else "" for split in splits]
        cells[0] = Bold(cells[0]) if group in merits and merits[group] == max(merits.values()) else cells[0]
        rows.append([_name(group), *cells, _difference(own.get(splits[-1]))])
    for name in dict.fromkeys(own["name"] for own in first.metrics["baselines"] if own["task"] == first.task):
        found = {
            own["split"]: own for own in first.metrics["baselines"] if (own["name"], own["task"]) == (name, first.task)
        }
        rows.append([name, *(_number(found[s]["scores"][first.metric]) if s in found else "" for s in splits), ""])
    header = ["Plan", *splits, f"Δ {splits[-1]} (95% interval)"]
    return Table(f"{first.task}, {first.metric}", header, rows, _caption(groups, splits, any(row[-1] for row in rows)))


def _name(group: Group) -> str:
    _, matched, length = group.settings["curriculum"].partition(AS_LONG_AS)
    plan = "searched plan" if group.settings["curriculum"] == "searched" else group.first.metrics["plan"]
    rest = label_of({key: value for key, value in group.own.items() if key != "curriculum"})
    return plan + matched + length + f", {rest}" * bool(rest)


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign}z.3f}".replace("-", "−")


def _mean(line: Line) -> str:
    scores = line.group.sample(line.split).scores
    return _number(scores.mean()) + (f" ± {scores.std(ddof=1):.3f}" if len(scores) > 1 else "")


def _difference(line: Line | None) -> str:
    if line is None or (own := line.difference) is None:
        return "not compared" if line and line.baseline and not line.comparable else ""
    interval = f" ({_number(own.low, '+')}, {_number(own.high, '+')})" * line.has_seeds
    return _number(own.value, "+") + "†" * (line.verdict in ("better", "worse")) + interval


def _caption(groups: dict[Group, dict[str, Line]], splits: list[str], compares: bool) -> str:
    lines, first = [line for own in groups.values() for line in own.values()], next(iter(groups)).first
    seeds, counts = sorted({len(group.runs) for group in groups}), first.metrics["rows"][first.task]
    models = ", ".join(dict.fromkeys(Path(group.settings["model"]).name for group in groups))
    parts = [
        f"Model: {models}",
        "One seed" if seeds == [1] else f"Mean ± sd over {' or '.join(map(str, seeds))} seeds",
        "Rows: " + ", ".join(f"{counts[s]['rows']:,} {s}" for s in ("train", *splits) if s in counts),
        *(f"The {note}" for reason, note in CAPPED.items() if any(reason in own["skipped"] for own in counts.values())),
    ]
    if compares and (baseline := lines[0].baseline):
        parts.append(f"Bold: best on dev. Δ is against {_name(baseline)}")
    if compares and seeds != [1]:
        parts.append("Its interval counts the noise of seeds and of examples. † p below 0.05 after Holm's correction")
    marked: dict[str, dict[Group, None]] = defaultdict(dict)
    for line in lines:
        for mark in (mark for mark in line.marks if not any(part in mark for part in ELSEWHERE)):
            marked[mark][line.group] = None
    for mark, own in marked.items():
        parts.append(f"{'All' if len(own) == len(groups) else '; '.join(map(_name, own))}: {mark}")
    return ". ".join(parts) + "."
