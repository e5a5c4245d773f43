"""Training a network by gradient descent, under any objective."""

import logging
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import Tensor

from asrkit.data.augment import Augmentation
from asrkit.recognizer import BATCH_SECONDS, Recognizer, load
from asrkit.records import Utterance
from asrkit.training.loading import Batch, Examples, Once, Shuffled
from asrkit.training.run import Run
from asrkit.training.trainer import Stage, fit, new_trainer, worker_count

log = logging.getLogger(__name__)

STATISTICS_FROM = 2000  # Utterances that the feature statistics are taken from.


class Objective(Protocol):
    """What a list of utterances asks of a model. `targets` and `allows` are as in `Examples`."""

    utterances: Sequence[Utterance]
    metric: str

    def targets(self, indices: list[int | None], speeds: list[float], samples: Tensor) -> Any: ...

    def allows(self, index: int, samples: int) -> bool: ...

    def loss(self, encoded: Tensor, lengths: Tensor, targets: Any) -> dict[str, Tensor]:
        """`loss`, and any other figure to log."""

    def errors(self, encoded: Tensor, lengths: Tensor, batch: Batch) -> tuple[int, int]:
        """The errors that `metric` counts, and what they are out of."""


class GradientTraining(Stage):
    """Keeps the model with the fewest dev errors, and of equal ones the latest, as the run's model.ckpt."""

    def __init__(self, run: Run, name: str, recognizer: Recognizer, train: Objective, dev: Objective) -> None:
        super().__init__(recognizer, name)
        self.run, self.objective, self.dev = run, train, dev
        self.augmentation = Augmentation(**run.config["augment"])
        self.best, self.judged = math.inf, -1
        self._counts: list[tuple[int, int]] = []

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        self._reseed(batch_index)
        features, lengths = self.model.frontend(batch.waves, batch.lengths)
        frontend = self.model.frontend
        is_spectrum = getattr(frontend, "is_spectrum", False)
        features = self.augmentation.apply(features, lengths, batch.draws, frontend.clock.step, is_spectrum)
        figures = self.objective.loss(*self.model.encode(features, lengths), batch.targets)
        self._log("train", figures, len(lengths))
        return figures["loss"]

    def _reseed(self, batch_index: int) -> None:
        """Dropout depends on the step alone, so a resumed run needs no generator state."""
        key = [self.run.config["seed"], self.current_epoch, batch_index, self.global_rank]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _log(self, split: str, figures: dict[str, Tensor], size: int) -> None:
        named = {f"{split}_{name}": value.detach() for name, value in figures.items()}
        self.log_dict(named, on_step=False, on_epoch=True, batch_size=size, prog_bar=True)

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        if not batch:
            return
        with torch.autocast(self.device.type, enabled=False):  # As `asrkit evaluate` will run it.
            encoded, lengths = self.model.encode(*self.model.frontend(batch.waves, batch.lengths))
            self._log("dev", self.dev.loss(encoded, lengths, batch.targets), len(lengths))
            self._counts.append(self.dev.errors(encoded, lengths, batch))

    def on_validation_epoch_end(self) -> None:
        errors, total = np.sum(self.gathered(self._counts), 0)
        rate, self._counts, self.judged = 100 * errors / max(total, 1), [], self.global_step
        self.log(f"dev_{self.dev.metric}", rate, prog_bar=True)
        if self.trainer.sanity_checking:
            return
        self.check_weights()
        # Until a model beats saying nothing, its errors tell nothing, and the latest is the best guess.
        if min(rate, 100) <= self.best:
            self.best = float(min(rate, 100))
            if self.trainer.is_global_zero:
                self.recognizer.save(self.run.folder / "model.ckpt")

    def check_weights(self) -> None:
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise ValueError(
                f"Training diverged in epoch {self.current_epoch + 1}. Lower optimizer.lr and start again."
            )

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        self.check_weights()
        super().on_save_checkpoint(contents)
        contents["best"] = self.best

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        self.best = contents["best"]

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val and gradient_clip_algorithm != "value":  # Lightning's own refuses a fused optimiser.
            torch.nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val, foreach=True)
        else:
            super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def configure_optimizers(self) -> Any:
        """A linear warm-up, then half a cosine down to zero. Biases and norms have no weight decay."""
        weights = list(self.model.parameters())
        groups = [
            {"params": [w for w in weights if w.ndim > 1]},
            {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0},
        ]
        try:
            optimizer = instantiate(self.run.config["optimizer"], _partial_=True, _convert_="all")(groups)
        except (InstantiationException, TypeError) as error:
            raise ValueError(f"optimizer: {error.__cause__ or error}") from None
        total = max(1, self.trainer.estimated_stepping_batches)
        if math.isinf(total):
            raise ValueError("The learning-rate schedule needs an end: set trainer.max_epochs or trainer.max_steps.")
        warm = max(1, self.run.config["warmup"] * total)

        def factor(step: int) -> float:
            if step + 1 < warm:
                return (step + 1) / warm
            return (1 + math.cos(math.pi * max(0, step - warm) / max(1, total - warm))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def fit_statistics(recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
    """Give the front end its corpus mean and variance."""
    frontend = recognizer.model.frontend
    if hasattr(frontend, "normalizer"):
        examples = Examples(utterances[:: 1 + len(utterances) // STATISTICS_FROM], frontend.sample_rate)
        batches = examples.load(examples.in_order(BATCH_SECONDS))
        frontend.normalizer.fit(frontend.unnormalized(batch.waves, batch.lengths) for batch in batches)


def train_network(run: Run, module: GradientTraining) -> Recognizer:
    config, train, dev, rate = run.config, module.objective, module.dev, module.model.sample_rate
    hours = sum(u.seconds for u in train.utterances) / 3600
    epochs = config["data"]["epochs"] or min(150, max(20, 80 / math.sqrt(hours)))
    trainer = new_trainer(run, module.name, max(1, round(epochs * config["epoch_scale"])))
    workers, size = worker_count(run, trainer), sum(weight.numel() for weight in module.parameters())
    log.info(f"{module.name}: {size / 1e6:.2f} M weights, on {trainer.strategy.root_device} in {trainer.precision}")
    examples = Examples(train.utterances, rate, train.targets, train.allows, module.augmentation, config["seed"])
    batches = Shuffled(examples, trainer, workers, config["data"]["batch_seconds"])
    dev_batches = Once(Examples(dev.utterances, rate, dev.targets), trainer, workers, BATCH_SECONDS)
    fit(run, trainer, module, batches, dev_batches)
    if module.judged != trainer.global_step and trainer.limit_val_batches:  # Steps came after the last look at dev.
        trainer.validate(module, dev_batches, verbose=False)
    return load(run.folder, "cpu") if module.best < math.inf and run.is_main else module.recognizer
