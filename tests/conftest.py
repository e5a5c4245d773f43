import json
import os
import sys
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from helpers import LETTERS, SIZES, SMALL_LSTM, train

from asrkit.cli import main
from asrkit.console import log
from asrkit.data.corpora import load_corpus


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["ASRKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def corpora():
    """A folder with an4, fsdd and timit_sample."""
    return _folder("ASRKIT_DATA")


@pytest.fixture(scope="session")
def samples():
    """A folder with other toolkits' files under formats/ and scoring/."""
    return _folder("ASRKIT_SAMPLES")


@pytest.fixture(scope="session")
def corpus_root(tmp_path_factory):
    return tmp_path_factory.mktemp("synthetic")


@pytest.fixture(scope="session")
def corpus(corpus_root):
    return load_corpus("synthetic", corpus_root, speakers=30, utterances=8)


@pytest.fixture(scope="session")
def small(corpus_root, corpus):
    """Overrides for a corpus that is just large enough to learn from."""
    return [f"data.root={corpus_root}", "data.speakers=30", "data.utterances=8", "logger=csv"]


@pytest.fixture(scope="session")
def tiny(corpus_root):
    """Overrides for a corpus of 15, 3 and 3 utterances."""
    load_corpus("synthetic", corpus_root, speakers=5, utterances=3)
    return [f"data.root={corpus_root}", "data.speakers=5", "data.utterances=3", "data.batch_seconds=6", "logger=csv"]


@pytest.fixture(scope="session")
def ctc_run(tmp_path_factory, small):
    options = ["data.epochs=24", "data.batch_seconds=12", "augment.non_speech=0.06", "optimizer.lr=0.008"]
    return train(tmp_path_factory.mktemp("ctc"), *small, *SMALL_LSTM, *options)


@pytest.fixture(scope="session")
def gmm_run(tmp_path_factory, small):
    sizes = ["gmm.mono.iterations=10", "gmm.tri.iterations=8", "gmm.tri.mixtures=2"]
    return train(tmp_path_factory.mktemp("gmm"), "experiment=gmm_tri", *small, *sizes)


@pytest.fixture(scope="session")
def hub_model(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folder, tokens = tmp_path_factory.mktemp("hub"), [*LETTERS, "[UNK]", "[PAD]"]
    config = transformers.Wav2Vec2Config(vocab_size=len(tokens), pad_token_id=len(tokens) - 1, **SIZES)
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config)
    model.lm_head.bias.data[-2] = -50
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `asrkit` in this process, and gives its status, output and messages."""
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["asrkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
