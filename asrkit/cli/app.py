"""The table of subcommands."""

import typer

from asrkit.cli.align import align
from asrkit.cli.compare import compare
from asrkit.cli.evaluate import evaluate
from asrkit.cli.features import features
from asrkit.cli.inspect import inspect
from asrkit.cli.lm import lm
from asrkit.cli.plot import plot
from asrkit.cli.score import score
from asrkit.cli.train import main as train_main
from asrkit.cli.transcribe import transcribe

app = typer.Typer(
    help="Train, run and score speech recognisers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def train(overrides: list[str]) -> None:
    """Train a model, as in: asrkit train experiment=ctc_bilstm data=an4"""
    train_main(overrides)


for function in (transcribe, evaluate, align, score, compare, inspect, lm, features, plot):
    app.command()(function)
