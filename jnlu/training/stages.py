"""Going through a plan: each stage is resumed, taken from the cache, or trained."""

from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from importlib.metadata import version

from jnlu.cache import code_digest
from jnlu.files import derive_seed, digest
from jnlu.terminal import say
from jnlu.training.evaluation import Evaluation
from jnlu.training.fit import StageFit
from jnlu.training.plan import Stage
from jnlu.training.session import Event, Session
from jnlu.training.store import Checkpoints, StageCache, StageRecord


def run_stages(session: Session, checkpoints: Checkpoints, shared: int) -> tuple[list[StageRecord], Evaluation]:
    """Leaves the network with the last stage's weights. The first `shared` stages go through the cache."""
    records = session.ranks.on_main(checkpoints.finished)
    evaluation = Evaluation(session, session.plan.stages[-1])
    for stage, record in zip(session.plan.stages, records, strict=False):
        _add_heads(session, stage)
        session.replay(*record.events, _end_event(session, stage, record))
        session.steps_before += record.steps
    if records:
        checkpoints.load_weights(len(records), session.network)
    for stage in session.plan.stages[len(records) :]:
        _add_heads(session, stage)
        key = stage_key(session, stage, records[-1].key if records else None)
        record, evaluation = _run_stage(session, stage, checkpoints, key, use_cache=stage.number <= shared)
        records.append(record)
        session.steps_before += record.steps
    return records, evaluation


def _add_heads(session: Session, stage: Stage) -> None:
    for task in stage.rows:
        if task not in session.network.heads:
            seed = derive_seed(session.plan.settings.seed, "head", task)
            session.network.add_head(task, session.plan.tasks[task].kind.head(), seed)


def _run_stage(
    session: Session, stage: Stage, checkpoints: Checkpoints, key: str, use_cache: bool
) -> tuple[StageRecord, Evaluation]:
    on_main, target = session.ranks.on_main, session.plan.target
    cache, weights = StageCache(session.plan.settings.cache), checkpoints.weights_file(stage.number)
    with ExitStack() as stack:
        found = None
        if use_cache:
            on_main(lambda: stack.enter_context(cache.claim(key)))
            found = on_main(lambda: cache.fetch(key, weights))
        training = stack.enter_context(closing(StageFit(session, stage, checkpoints, key)))
        if found:
            record, evaluation = found, Evaluation(session, stage)
            checkpoints.load_weights(stage.number, session.network)
            say(f"Stage {stage.number} ({stage.name}) is taken from the cache.")
            session.replay(*record.events)
        else:
            record, evaluation = training.run()
            on_main(lambda: checkpoints.save_weights(stage.number, session.network, record, _about(session, stage)))
            if use_cache:
                on_main(lambda: cache.add(record.key, weights))
        kept = next(event for event in record.events if event["event"] == "dev" and event["epoch"] == record.kept_epoch)
        scores = dict(kept["scores"])
        if target in session.network.heads and target not in scores and (own := evaluation.scores(target, "dev")):
            scores[target] = own
        finished = replace(record, scores=scores)
        on_main(lambda: checkpoints.commit(stage.number, finished))
        session.publish(_end_event(session, stage, finished))
        # A signal that came during the last step.
        training.checkpointer.deliver()
    return finished, evaluation


def stage_key(session: Session, stage: Stage, previous: str | None) -> str:
    """A name for everything that affects the stage's weights and history."""
    plan, pretrained = session.plan, session.network.pretrained
    origin = [
        pretrained.revision,
        pretrained.settings.model_dump(exclude={"name", "revision"}),
        plan.settings.seed,
        plan.settings.trainer.model_dump(
            exclude={"accelerator", "devices", "nodes", "precision", "max_epochs", "max_steps", "checkpoint_minutes"}
        ),
    ]
    software = [code_digest(), *map(version, ("torch", "transformers", "numpy"))]
    own = asdict(stage) | {"optim": stage.optim.model_dump(), "sampler": stage.sampler.model_dump()}
    if not plan.settings.trainer.dev_chooses:
        del own["judges"]
    tasks = [_task_key(session, task, stage) for task in stage.rows]
    return digest(previous, origin, software, session.environment(), own, tasks)


def _task_key(session: Session, task: str, stage: Stage) -> str:
    kind, splits = session.plan.tasks[task].kind, session.examples[task]
    arrays = [array for split in ("train", "dev") if split in splits for array in splits[split].arrays().values()]
    # Dev is scored on the rows' own texts and labels.
    dev = session.plan.tasks[task].splits.get("dev")
    scored = [dev.keys, dev.labels, session.plan.scored(task, "dev", stage)] if dev else []
    return digest(kind.identity(), asdict(kind.head()), *scored, *arrays)


def _about(session: Session, stage: Stage) -> dict[str, str]:
    plan = " → ".join(earlier.name for earlier in session.plan.stages[: stage.number])
    return {"plan": plan, "model": session.plan.settings.model.name, "seed": str(session.plan.settings.seed)}


def _end_event(session: Session, stage: Stage, record: StageRecord) -> Event:
    step = session.steps_before + record.steps
    return {"event": "stage", "stage": stage.number, "epoch": record.kept_epoch, "step": step, "scores": record.scores}
