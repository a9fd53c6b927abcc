"""The settings of a run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from jnlu.cache import CacheSettings
from jnlu.data.settings import DataSettings, TaskSettings
from jnlu.model.settings import ModelSettings
from jnlu.settings import Count, NonNegative, Positive, Settings, Share

TARGET = "target"
DEFAULT_WARMUP = {"linear": 0.1, "cosine": 0.1, "onecycle": 0.3, "constant": 0.0}


class OptimSettings(Settings):
    name: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: Positive = 5e-5
    #: The default is 0.01 for AdamW, and none for the others.
    weight_decay: NonNegative | None = None
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: Positive = 1e-8
    momentum: Share = 0.0
    schedule: Literal["linear", "cosine", "onecycle", "constant"] = "linear"
    #: A share of the stage's steps. The default follows the schedule.
    warmup: Share | None = None
    clip: Positive | None = 1.0

    @model_validator(mode="after")
    def _momentum_is_for_sgd(self) -> Self:
        if self.momentum and self.name != "sgd":
            raise ValueError("momentum is for optim.name=sgd. Adam's is optim.betas")
        return self

    @property
    def decay(self) -> float:
        return 0.01 * (self.name == "adamw") if self.weight_decay is None else self.weight_decay

    @property
    def warmup_share(self) -> float:
        return DEFAULT_WARMUP[self.schedule] if self.warmup is None else self.warmup


class TrainerSettings(Settings):
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    #: Processes on each node. `all` is one for each GPU, or two on a CPU.
    devices: Count | Literal["all"] = 1
    nodes: Count = 1
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    deterministic: bool = False
    max_epochs: Count = 4
    max_steps: Count | None = None
    accumulate: Count = 1
    gradient_checkpointing: bool = False
    #: The default is the best epoch with early stopping, and the last without.
    keep: Literal["last", "best"] | None = None
    monitor: Literal["metric", "loss"] = "metric"
    patience: Count | None = None
    max_scored_rows: Count | None = None
    log_every: Count = 10
    checkpoint_minutes: NonNegative = 10

    @property
    def keeps_best(self) -> bool:
        return self.keep == "best" or (self.keep is None and self.patience is not None)

    @property
    def dev_chooses(self) -> bool:
        return self.keeps_best or self.patience is not None


class SamplerSettings(Settings):
    name: Literal["proportional", "uniform", "temperature"] = "proportional"
    temperature: Positive | None = None

    @model_validator(mode="after")
    def _temperature_matches(self) -> Self:
        if (self.temperature is None) == (self.name == "temperature"):
            raise ValueError("sampler.temperature goes with sampler=temperature")
        return self

    @property
    def exponent(self) -> float:
        """A task's share of the batches goes with its size to this power."""
        return 1 / self.temperature if self.temperature else float(self.name == "proportional")


class StageSettings(Settings):
    """One entry of `curriculum.stages`. What it leaves out comes from the run's settings."""

    tasks: Annotated[list[str], Field(min_length=1)]
    epochs: Count | None = None
    max_steps: Count | None = None
    lr: Positive | None = None
    batch_size: Count | None = None
    sampler: SamplerSettings | None = None

    @field_validator("tasks", mode="before")
    @classmethod
    def _split_at_plus(cls, tasks: Any) -> Any:
        return [name.strip() for name in tasks.split("+")] if isinstance(tasks, str) else tasks

    def task_names(self, target: str) -> list[str]:
        """Sorted and each once, so that `jsts+jnli` and `jnli+jsts` are the same stage."""
        return sorted({target if name == TARGET else name for name in self.tasks})


class CurriculumSettings(Settings):
    stages: Annotated[list[StageSettings], Field(min_length=1)]


class LoggerSettings(Settings):
    name: Literal["wandb", "none"] = "wandb"
    project: str = "jnlu"
    entity: str | None = None
    #: Send the scored rows, or the model, as well.
    texts: bool = False
    weights: bool = False


class RunSettings(Settings):
    task: TaskSettings
    curriculum: CurriculumSettings
    #: The plan's other tasks, and those that are only protected.
    tasks: dict[str, TaskSettings] = {}
    model: ModelSettings
    seed: Annotated[int, Field(ge=0)] = 0
    data: DataSettings = DataSettings()
    sampler: SamplerSettings = SamplerSettings()
    optim: OptimSettings = OptimSettings()
    trainer: TrainerSettings = TrainerSettings()
    logger: LoggerSettings = LoggerSettings()
    cache: CacheSettings = CacheSettings()

    @model_validator(mode="after")
    def _ends_with_target(self) -> Self:
        if self.task.name not in self.curriculum.stages[-1].task_names(self.task.name):
            raise ValueError(f"curriculum.stages must end with a stage that trains '{TARGET}' ({self.task.name})")
        return self

    @property
    def plan_name(self) -> str:
        return " → ".join("+".join(stage.task_names(self.task.name)) for stage in self.curriculum.stages)

    @property
    def protected(self) -> list[str]:
        return sorted({self.task.name, *self.data.protect} - {TARGET})
