"""References by enumeration, and ways to run asrkit as a user does."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from itertools import groupby, product

import numpy as np
import torch

SMALL_LSTM = ["encoder.hidden_dim=64", "encoder.num_layers=2", "encoder.channels=16", "encoder.dropout=0.1"]
TINY_LSTM = ["encoder.hidden_dim=64", "encoder.num_layers=1", "encoder.channels=0", "stages=[ctc]"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
SIZES |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
LETTERS = [*"|ETAOINSRHLDUMWCFGYPBVKZ"]


def train(folder, *overrides):
    from asrkit.training import configs, stages

    stages.train(configs.compose([f"run_dir={folder}", "trainer.accelerator=cpu", *overrides]))
    return folder


def results(folder):
    return json.loads((folder / "results.json").read_text())


def weights(path):
    return torch.load(path / "model.ckpt" if path.is_dir() else path, weights_only=True)["weights"]


def command(*arguments, **options):
    """`asrkit` in a new process."""
    line = [sys.executable, "-m", "asrkit", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)


def write_manifest(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rows_of(utterances):
    return [{"id": u.id, "audio": u.audio, "text": u.text, "speaker": u.speaker} for u in utterances]


def mutated(text, rng):
    """With a few pieces cut, doubled, or replaced by what troubles parsers."""
    pieces = re.findall(r"\w+|.", text, re.DOTALL)
    awkward = [
        "",
        "\n",
        "\t",
        " ",
        '"',
        ",",
        ";",
        "-1",
        "1e999",
        "nan",
        "9" * 30,
        "null",
        "[]",
        "{}",
        "\\",
        "\0",
        "é",
        "\udcff",
        "(",
        "<",
        "/",
        "²",
    ]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) + 1)
        pieces[start : start + rng.choice([0, 1, 1, 1, 5, 99])] = [rng.choice([*awkward, *pieces[:20]])]
    return "".join(pieces)


def labellings(log_probs):
    """The log probability of every labelling of (T, V) scores, from every path."""
    scores, found = log_probs.double().tolist(), defaultdict(list)
    for path in product(range(log_probs.shape[1]), repeat=len(scores)):
        found[tuple(k for k, _ in groupby(path) if k)].append(sum(row[k] for row, k in zip(scores, path)))
    return {labels: float(np.logaddexp.reduce(paths)) for labels, paths in found.items()}


def peaked(tokens, spelled, sure=8.0):
    """(1, T, V) scores that say these tokens, with a blank after each."""
    path = torch.tensor([k for token in spelled for k in (tokens.index(token), 0)])
    return (sure * torch.nn.functional.one_hot(path, len(tokens)).float()).log_softmax(-1)[None]


def random_graph(rng, states, outputs, density=0.5):
    from asrkit.graphs.graph import Graph

    arcs = [(a, b, -3 * rng.random()) for a in range(states) for b in range(states) if rng.random() < density]
    ends = [{int(s): -rng.random() for s in rng.choice(states, 2)} for _ in range(2)]
    return Graph.of(rng.integers(outputs, size=states), arcs, *ends)
