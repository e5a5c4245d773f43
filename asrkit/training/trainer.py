"""Lightning's Trainer as every training stage uses it: logs, a progress bar, checkpoints and clean stops."""

import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from rich.console import Console
from rich.progress import Progress

from asrkit import checkpoint
from asrkit.files import suggest
from asrkit.model import argument_names
from asrkit.recognizer import Recognizer
from asrkit.training.run import Run

log = logging.getLogger(__name__)

HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")
SAVE_EVERY = 300  # Seconds, within an epoch.
_NOISE = (
    ".*(LeafSpec|does not have many workers|logging interval|dataloader is not resumable|resuming from a checkpoint"
    "|exists and is not empty|in eval mode at the start).*"
)


class Stage(LightningModule):
    """A module that trains a recogniser's model. Its checkpoints load with `asrkit.load` too."""

    saves_mid_epoch = True

    def __init__(self, recognizer: Recognizer, name: str) -> None:
        super().__init__()
        self.recognizer, self.model, self.name = recognizer, recognizer.model, name

    @property
    def total_steps(self) -> float:
        return self.trainer.estimated_stepping_batches

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        contents.update(self.recognizer.state(), stage=self.name)

    def gathered(self, items: list[Any]) -> list[Any]:
        """The items of all processes."""
        if self.trainer.world_size == 1:
            return items
        lists: list[Any] = [None] * self.trainer.world_size
        torch.distributed.all_gather_object(lists, items)
        return [item for part in lists for item in part]


class _AtomicIO(TorchCheckpointIO):
    def save_checkpoint(self, contents: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        checkpoint.write(contents, path)


class _Saver(Callback):
    """Keeps last.ckpt current. Ctrl-C and SIGTERM let the step finish, save, and then stop."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.signal, self.saved = folder, 0, time.monotonic()
        self.handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.handlers = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}

    def _note(self, number: int, frame: Any) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not trainer.is_last_batch and (self.signal or time.monotonic() - self.saved > SAVE_EVERY):
            self.on_train_epoch_end(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_last_batch or module.saves_mid_epoch:
            trainer.save_checkpoint(self.folder / "last.ckpt")
        self.saved = time.monotonic()
        if self.signal:
            if not (self.folder / "model.ckpt").exists():
                module.recognizer.save(self.folder / "model.ckpt")
            log.info(f"Stopped and saved. To go on, repeat the command with run_dir={self.folder} resume=true")
            sys.exit(128 + self.signal)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)


class _Progress(Callback):
    """A bar over all the steps on a terminal, and a line for each epoch."""

    def __init__(self, bar: bool) -> None:
        self.bar = Progress(console=Console(stderr=True), transient=True, disable=not (bar and sys.stderr.isatty()))

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        total, done = module.total_steps, trainer.global_step
        self.task = self.bar.add_task(module.name, total=total, completed=done)
        if trainer.is_global_zero and not self.bar.disable:
            self.bar.start()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        figures = "  ".join(
            f"{name} {value:.4g}" for name, value in sorted(trainer.progress_bar_metrics.items(), reverse=True)
        )
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        seconds = time.monotonic() - self.started
        log.info(f"{module.name} epoch {trainer.current_epoch + 1}{total}  {figures}  {seconds:.1f} s")

    def on_train_end(self, *_: Any) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    on_exception = on_train_end


def check_options(options: Iterable[str]) -> None:
    for name in options:
        if name not in (known := argument_names(Trainer)):
            raise ValueError(f"trainer.{name}: Lightning's Trainer has no such argument. {suggest(name, known)}")


def has_fast_bf16(accelerator: str) -> bool:
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def new_trainer(run: Run, name: str, epochs: int, **fixed: Any) -> Trainer:
    """The last training stage gets all of the config's trainer options, and the others those that choose hardware.

    Args:
        epochs: unless the options say how long to train.
        fixed: options that the stage cannot work without.
    """
    from hydra.utils import instantiate

    for library in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", _NOISE)
    is_last = name == [stage for stage in run.config["stages"] if stage != "tune"][-1]
    options = {key: value for key, value in run.config["trainer"].items() if is_last or key in HARDWARE}
    options = instantiate(options, _convert_="all") | fixed
    if options.get("max_epochs") is None:
        options["max_epochs"] = epochs if options.get("max_steps", -1) < 0 else -1
    if options.get("precision") == "auto":
        options["precision"] = "bf16-mixed" if has_fast_bf16(options["accelerator"]) else "32-true"
    folder = run.folder / name
    loggers: list[Logger] = [CSVLogger(folder, "", "")] if run.config["logger"]["csv"] else []
    loggers += (
        [TensorBoardLogger(folder, "", "", default_hp_metric=False)] if run.config["logger"]["tensorboard"] else []
    )
    loggers += instantiate(run.config["logger"]["others"], _convert_="all")
    ours = {
        "callbacks": [
            *(options.pop("callbacks", None) or ()),
            _Progress(options.pop("enable_progress_bar", True)),
            _Saver(run.folder),
        ],
        "plugins": [*(options.pop("plugins", None) or ()), _AtomicIO()],
        "logger": loggers or False,
        "default_root_dir": folder,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "num_sanity_val_steps": 0,
    }
    try:
        return Trainer(**ours | options)
    except (MisconfigurationException, TypeError) as error:
        raise ValueError(f"trainer: {error}") from None


def worker_count(run: Run, trainer: Trainer) -> int:
    """A CPU that trains has no core to spare for loading."""
    if (workers := run.config["data"]["workers"]) is not None:
        return workers
    if trainer.strategy.root_device.type == "cpu":
        return 0
    return min(8, max(1, (os.cpu_count() or 2) // trainer.num_devices - 1))


def fit(run: Run, trainer: Trainer, module: Stage, train: Any, dev: Any = None) -> None:
    """Train, from last.ckpt if this stage wrote it."""
    last = run.folder / "last.ckpt"
    resumed = last.exists() and checkpoint.read(last)["stage"] == module.name
    trainer.fit(module, train, dev, ckpt_path=last if resumed else None, weights_only=True)
