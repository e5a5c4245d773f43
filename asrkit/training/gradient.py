"""The Lightning module that trains a network by gradient descent, under any objective."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import Tensor

from asrkit.data.augment import Augmentation
from asrkit.recognizer import Recognizer
from asrkit.records import Utterance
from asrkit.training.freezing import LAYER_MIX, KeptEncoder, has_fixed_encoder, thaw_steps
from asrkit.training.loading import Batch
from asrkit.training.run import Run
from asrkit.training.trainer import Stage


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
    """Keeps the model with the fewest dev errors, and of equal ones the latest, as the run's model.ckpt.

    Attributes:
        ranking: the dev error rate and the step of the best models so far, best first, as many as are averaged.
        judged: the step at which dev was last scored.
    """

    def __init__(self, run: Run, name: str, recognizer: Recognizer, train: Objective, dev: Objective) -> None:
        super().__init__(recognizer, name)
        self.run, self.objective, self.dev = run, train, dev
        self.augmentation = Augmentation(**run.config["augment"])
        self.ranking, self.judged = list[tuple[float, int]](), -1
        self._counts: list[tuple[int, int]] = []
        self.thaws = thaw_steps(self.model, run.config["freeze"])
        for weight, step in self.thaws.items():
            weight.requires_grad_(step < math.inf)
        fixed = has_fixed_encoder(self.model) and not self.augmentation.changes_speech
        self.kept = KeptEncoder(self.model, run.folder) if fixed else None

    def on_train_batch_start(self, batch: Any, batch_index: int) -> None:
        if self.trainer.world_size == 1:  # DDP wants the same gradients in every step, so there they are dropped.
            for weight, step in self.thaws.items():
                weight.requires_grad_(self.global_step >= step)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        for weight, step in self.thaws.items():
            weight.grad = weight.grad if self.global_step >= step else None

    def encoded(self, split: str, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.kept:
            return self.kept(split, batch)
        frontend = self.model.frontend
        features, lengths = self.model.features(batch.waves, batch.lengths, batch.warps)
        if split == "train":
            is_spectrum = getattr(frontend, "is_spectrum", False)
            features = self.augmentation.apply(features, lengths, batch.draws, frontend.clock.step, is_spectrum)
        return self.model.encode(features, lengths)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        self._reseed(batch_index)
        figures = self.objective.loss(*self.encoded("train", batch), batch.targets)
        self._log("train", figures, len(batch.waves))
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
            encoded, lengths = self.encoded("dev", batch)
            self._log("dev", self.dev.loss(encoded, lengths, batch.targets), len(lengths))
            self._counts.append(self.dev.errors(encoded, lengths, batch))

    def on_validation_epoch_end(self) -> None:
        errors, total = np.sum(self.gathered(self._counts), 0)
        rate, self._counts = float(100 * errors / max(total, 1)), []
        self.log(f"dev_{self.dev.metric}", rate, prog_bar=True)
        if self.trainer.sanity_checking:
            return
        self.check_weights()
        # Until a model beats saying nothing, its errors tell nothing, and the latest is the best guess.
        entry, self.judged = (min(rate, 100), self.global_step), self.global_step
        is_best, most = not self.ranking or entry[0] <= self.ranking[0][0], self.run.config["average"]
        self.ranking = sorted([entry, *self.ranking], key=lambda kept: kept[0])[:most]
        if self.run.is_main and is_best:
            self.recognizer.save(self.run.folder / "model.ckpt")
        if self.run.is_main and most > 1 and self.trainer.state.fn == "fit" and entry in self.ranking:
            self.recognizer.save(self.ranked_path(self.global_step))

    def ranked_path(self, step: int) -> Path:
        return self.run.folder / self.name / f"step-{step}.ckpt"

    def saved(self) -> None:
        wanted = {self.ranked_path(step) for _, step in self.ranking}
        for path in set((self.run.folder / self.name).glob("step-*.ckpt")) - wanted:
            path.unlink()

    def check_weights(self) -> None:
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise ValueError(
                f"Training diverged in epoch {self.current_epoch + 1}. Lower optimizer.lr and start again."
            )

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        self.check_weights()
        super().on_save_checkpoint(contents)
        contents.update(ranking=self.ranking, judged=self.judged)

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        self.ranking, self.judged = contents["ranking"], contents["judged"]

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if gradient_clip_val and gradient_clip_algorithm != "value":  # Lightning's own refuses a fused optimiser.
            torch.nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val, foreach=True)
        else:
            super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def configure_optimizers(self) -> Any:
        """A linear warm-up, then half a cosine down to zero. Biases and norms have no weight decay."""
        grouped: dict[tuple[bool, bool], list[Tensor]] = {}
        for key, weight in self.model.named_parameters():
            if self.thaws.get(weight, 0) < math.inf:
                grouped.setdefault((key.startswith("head.") or key == LAYER_MIX, weight.ndim > 1), []).append(weight)
        groups = [{"params": ws} | ({} if decays else {"weight_decay": 0}) for (_, decays), ws in grouped.items()]
        try:
            optimizer = instantiate(self.run.config["optimizer"], _partial_=True, _convert_="all")(groups)
        except (InstantiationException, TypeError) as error:
            raise ValueError(f"optimizer: {error.__cause__ or error}") from None
        for group, (in_head, _) in zip(optimizer.param_groups, grouped):
            group["lr"] *= 1 if in_head else self.run.config["encoder_lr_scale"]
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
