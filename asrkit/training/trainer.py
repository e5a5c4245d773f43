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
from asrkit.model import argument_names, has_fast_bf16
from asrkit.recognizer import Recognizer
from asrkit.training.run import Run

log = logging.getLogger(__name__)

AFTER_TRAINING = ("tune", "refine")
HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")
AGREE_EVERY = 10  # Steps after which several processes ask each other whether to save or stop.
_NOISE = (
    ".*(LeafSpec|does not have many workers|logging interval|dataloader is not resumable|resuming from a checkpoint"
    "|exists and is not empty|in eval mode at the start|sync_dist=True|DistributedSampler|Grad strides).*"
)


class Stage(LightningModule):
    """A module that trains a recogniser's model. Its checkpoints load with `asrkit.load` too."""

    saves_mid_epoch = True

    def __init__(self, recognizer: Recognizer, name: str) -> None:
        super().__init__()
        self.recognizer, self.model, self.name = recognizer, recognizer.model, name
        # No back end of DDP can send 16-bit integers, and these tables never change.
        self._ddp_params_and_buffers_to_ignore = [key for key, x in self.named_buffers() if x.dtype == torch.int16]

    def saved(self) -> None:
        """Called in the main process when last.ckpt is whole."""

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

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds, self.signal, self.saved = folder, seconds, 0, time.monotonic()
        self.handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.handlers = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}

    def _note(self, number: int, frame: Any) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        every = trainer.accumulate_grad_batches * (AGREE_EVERY if trainer.world_size > 1 else 1)
        if not trainer.is_last_batch and index + 1 < trainer.num_training_batches and (index + 1) % every == 0:
            self._save(trainer, module, time.monotonic() - self.saved > self.seconds, module.saves_mid_epoch)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._save(trainer, module, True, True)

    def _save(self, trainer: Trainer, module: Stage, due: bool, possible: bool) -> None:
        stop, due = map(max, zip(*module.gathered([(int(self.signal), due)])))
        if possible and (due or stop):
            trainer.save_checkpoint(self.folder / "last.ckpt")
            self.saved = time.monotonic()
            if trainer.is_global_zero:
                module.saved()
        if stop:
            if trainer.is_global_zero and not (self.folder / "model.ckpt").exists():
                module.recognizer.save(self.folder / "model.ckpt")
            trainer.strategy.barrier()
            log.info(f"Stopped and saved. To go on, repeat the command with run_dir={self.folder} resume=true")
            sys.exit(128 + stop if trainer.is_global_zero else 0)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)


class _Progress(Callback):
    """A bar over all the steps on a terminal, and a line for each epoch."""

    def __init__(self, bar: bool) -> None:
        self.bar = Progress(console=Console(stderr=True), transient=True, disable=not (bar and sys.stderr.isatty()))

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        total, done, self.started = module.total_steps, trainer.global_step, time.monotonic()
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

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


def check_options(options: Iterable[str]) -> None:
    for name in options:
        if name not in (known := argument_names(Trainer)):
            raise ValueError(f"trainer.{name}: Lightning's Trainer has no such argument. {suggest(name, known)}")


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
    is_last = name == [stage for stage in run.config["stages"] if stage not in AFTER_TRAINING][-1]
    options = {key: value for key, value in run.config["trainer"].items() if is_last or key in HARDWARE}
    options = instantiate(options, _convert_="all") | fixed
    if options.get("max_epochs") is None:
        options["max_epochs"] = epochs if options.get("max_steps", -1) < 0 else -1
    if options.get("precision") == "auto":
        device = None if options["accelerator"] == "cpu" else torch.accelerator.current_accelerator(True)
        options["precision"] = "bf16-mixed" if has_fast_bf16(device or torch.device("cpu")) else "32-true"
    folder = run.folder / name
    if run.is_main and (folder / "metrics.csv").exists():  # The logger would delete it.
        (folder / "metrics.csv").rename(folder / f"metrics-{len(list(folder.glob('metrics*.csv')))}.csv")
    loggers: list[Logger] = [CSVLogger(folder, "", "")] if run.config["logger"]["csv"] else []
    loggers += (
        [TensorBoardLogger(folder, "", "", default_hp_metric=False)] if run.config["logger"]["tensorboard"] else []
    )
    loggers += instantiate(run.config["logger"]["others"], _convert_="all")
    ours = {
        "callbacks": [
            *(options.pop("callbacks", None) or ()),
            _Progress(options.pop("enable_progress_bar", True)),
            _Saver(run.folder, run.config["save_seconds"]),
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
    run.completed(module.recognizer)
    last = run.folder / "last.ckpt"
    resumed = last.exists() and checkpoint.read(last)["stage"] == module.name
    trainer.fit(module, train, dev, ckpt_path=last if resumed else None, weights_only=True)
