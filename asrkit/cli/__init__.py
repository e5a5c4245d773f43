"""The `asrkit` command. Each subcommand imports what is heavy only when it runs."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["train"]:  # Hydra parses its own arguments.
        from asrkit.cli.train import main as train

        return train(sys.argv[2:])
    from asrkit.cli.app import app
    from asrkit.console import command

    with command():
        app(prog_name="asrkit")
