"""A network's stage from start to end: first weights, batches, training, and the average of the best models."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from asrkit import checkpoint
from asrkit.loader import load
from asrkit.model import Model
from asrkit.recognizer import BATCH_SECONDS, Recognizer
from asrkit.records import Utterance
from asrkit.training.gradient import GradientTraining
from asrkit.training.loading import Examples, Once, Shuffled
from asrkit.training.run import Run
from asrkit.training.trainer import fit, new_trainer, worker_count
from asrkit.training.transfer import start_from

log = logging.getLogger(__name__)

STATISTICS_FROM = 2000  # Utterances that the feature statistics are taken from.


def fit_statistics(model: Model, utterances: Sequence[Utterance]) -> None:
    """Give the front end its corpus mean and variance."""
    frontend = model.frontend
    if hasattr(frontend, "normalizer"):
        examples = Examples(utterances[:: 1 + len(utterances) // STATISTICS_FROM], frontend.sample_rate)
        batches = examples.load(examples.in_order(BATCH_SECONDS))
        frontend.normalizer.fit(frontend.unnormalized(batch.waves, batch.lengths, batch.warps) for batch in batches)


def initialise(run: Run, recognizer: Recognizer, utterances: Sequence[Utterance]) -> None:
    if run.source:
        start_from(run.source, recognizer, run.config["init_from"])
    else:
        fit_statistics(recognizer.model, utterances)


def _epochs(config: dict[str, Any], hours: float) -> int:
    """A small corpus needs more passes than a large one, though fewer steps."""
    usual = config["epochs_for_an_hour"]
    epochs = config["data"]["epochs"] or min(4 * usual, max(usual / 4, 3, usual / math.sqrt(hours)))
    return max(1, round(epochs * config["epoch_scale"]))


def train_network(run: Run, module: GradientTraining) -> Recognizer:
    config, train, dev, rate = run.config, module.objective, module.dev, module.model.sample_rate
    trainer = new_trainer(run, module.name, _epochs(config, sum(u.seconds for u in train.utterances) / 3600))
    workers, size = worker_count(run, trainer), sum(w.numel() for w in module.parameters() if w.requires_grad)
    log.info(f"{module.name}: {size / 1e6:.2f} M weights, on {trainer.strategy.root_device} in {trainer.precision}")
    if module.kept:
        log.info("The encoder is frozen and nothing augments its input, so it runs once on each utterance.")
    examples = Examples(train.utterances, rate, train.targets, train.allows, module.augmentation, config["seed"])
    examples.varies = not module.kept
    batches = Shuffled(examples, trainer, workers, config["data"]["batch_seconds"])
    dev_batches = Once(Examples(dev.utterances, rate, dev.targets), trainer, workers, BATCH_SECONDS)
    fit(run, trainer, module.train(), batches, dev_batches)
    if not trainer.limit_val_batches:
        return module.recognizer
    if module.judged != trainer.global_step:  # Steps came after the last look at dev.
        trainer.validate(module, dev_batches, verbose=False)
    trainer.strategy.barrier()
    if len(paths := [path for _, step in module.ranking if (path := module.ranked_path(step)).exists()]) > 1:
        best, mean = module.ranking[0][0], module.model.state_dict()
        for count, path in enumerate(paths, 1):
            for key, value in checkpoint.read(path)["weights"].items():
                if value.is_floating_point():
                    mean[key].lerp_(value.to(mean[key]), 1 / count)
        errors = trainer.validate(module, dev_batches, verbose=False)[0][f"dev_{dev.metric}"]
        outcome = "is kept" if min(errors, 100) < best + 1e-4 else "is not kept"
        log.info(f"The mean of the {len(paths)} best models has dev_{dev.metric} {errors:.4g}, and {outcome}.")
    return load(run.folder, "cpu") if run.is_main else module.recognizer
