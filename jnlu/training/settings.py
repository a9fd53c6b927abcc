"""The settings of a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from jnlu.cache import CacheSettings
from jnlu.data.settings import DataSettings, TaskSettings
from jnlu.model.settings import ModelSettings
from jnlu.settings import Count, NonNegative, Settings, Whole
from jnlu.training.stage_settings import TARGET, BalanceSettings, OptimSettings, SamplerSettings, StageSettings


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
    #: Epochs between dev scores. The last epoch always has one.
    score_every: Count = 1
    max_scored_rows: Count | None = None
    log_every: Count = 10
    checkpoint_minutes: NonNegative = 10

    @property
    def keeps_best(self) -> bool:
        return self.keep == "best" or (self.keep is None and self.patience is not None)

    @property
    def dev_chooses(self) -> bool:
        return self.keeps_best or self.patience is not None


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
    seed: Whole = 0
    data: DataSettings = DataSettings()
    sampler: SamplerSettings = SamplerSettings()
    balance: BalanceSettings = BalanceSettings()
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
