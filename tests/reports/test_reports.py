import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import TINY_LSTM, results, rows_of, train, write_manifest
from scipy.stats import bootstrap

import asrkit
from asrkit.reports.tables import table
from asrkit.scoring.errors import Scorer, aligned, paired_p
from asrkit.training.configs import compose

NASTY = '<img/src=x/onerror="alert(1)">$\\frac$'


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_a_report_is_one_file_with_its_scores_curves_and_sound(ctc_run):
    page = (ctc_run / "report.html").read_text()
    sources = [(tag, attributes["src"]) for tag, attributes in elements(page) if "src" in attributes]
    assert {tag for tag, _ in sources} == {"img", "audio"} and all(src.startswith("data:") for _, src in sources)
    assert f"{results(ctc_run)['test']['error_rate']:.2f}" in page and "synthetic speech" in page
    assert all(
        text in page for text in ("Learning curves", "Errors by speaker", "Letter confusions", "seed: 0", "torch 2.")
    )


def test_private_audio_is_linked_and_users_text_stays_text(corpus, tmp_path):
    soundfile.write(tmp_path / "a #1.sph", asrkit.read_audio(corpus.test[0].audio), 16000, "PCM_16", format="NIST")
    rows = [{"id": NASTY, "audio": "a #1.sph", "text": f"{NASTY} bat", "speaker": NASTY}, *rows_of(corpus.test[1:2])]
    splits = {"train": rows_of(corpus.train[:6]), "dev": rows_of(corpus.dev[:2]), "test": rows}
    options = [f"data.{split}={write_manifest(tmp_path / f'{split}.jsonl', rows)}" for split, rows in splits.items()]
    options += ["data=custom", "text.strip_punctuation=false", "trainer.max_steps=1", *TINY_LSTM]
    found = elements((page := train(tmp_path / "run", *options) / "report.html").read_text())
    sounds = [attributes["src"] for tag, attributes in found if tag == "audio"]
    assert len(sounds) == 2 and all(soundfile.info(page.parent / sound).format == "WAV" for sound in sounds)
    assert all(sound.startswith("../") for sound in sounds) and not any(
        "onerror" in attributes for _, attributes in found
    )
    before = (tmp_path / "run/results.json").read_text()
    train(tmp_path / "run", *options, "resume=true", "report.audio=embed")
    assert page.read_text().count("data:audio") == 2 and (tmp_path / "run/results.json").read_text() == before


def test_compare_averages_seeds_and_tests_against_the_first(ctc_run, gmm_run, cli, tmp_path):
    for seed in "12":
        shutil.copytree(ctc_run, run := tmp_path / "sweep" / seed)
        (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("seed: 0", f"seed: {seed}"))
    shutil.copy(run / "test.ref.txt", run / "test.hyp.txt")
    out = cli("compare", gmm_run, tmp_path / "sweep", "--format", "markdown")[1]
    first, second = ([cell.strip() for cell in line.split("|")[1:-1]] for line in out.splitlines()[-2:])
    rates = results(gmm_run)["test"]["error_rate"], results(ctc_run)["test"]["error_rate"]
    assert first[:3] == ["gmm_tri", "1", f"{rates[0]:.2f}"] and 0 < float(second[5].lstrip("<")) <= 1
    assert second[:3] == ["ctc_bilstm", "2", f"{rates[1] / 2:.2f} ± {rates[1] / 2**0.5:.2f}"]
    assert r"ctc\_bilstm & 2" in cli("compare", tmp_path / "sweep", "--format", "latex")[1]
    assert "not a finished run" in cli("compare", tmp_path / "sweep/1/ctc")[2]


def test_the_paired_test_agrees_with_scipys_bootstrap():
    rng = np.random.default_rng(0)
    tokens, shared = rng.integers(5, 30, 200), rng.integers(0, 9, 200)
    errors, others = shared + rng.poisson(1.0, 200), shared + rng.poisson(1.2, 200)
    draws = bootstrap((errors - others.astype(float),), np.sum, method="percentile", rng=rng).bootstrap_distribution
    assert paired_p(errors, others, tokens) == pytest.approx(
        2 * min((draws <= 0).mean(), (draws >= 0).mean()), abs=0.02
    )
    assert paired_p(errors, errors, tokens) == 1 and paired_p(errors, errors + 1, tokens) < 0.001


def test_the_differences_shown_are_the_errors_counted():
    rng = np.random.default_rng(0)
    for _ in range(50):
        said, heard = (rng.choice(list("abc"), rng.integers(8)).tolist() for _ in range(2))
        assert (
            sum(a != b for a, b in aligned(said, heard))
            == Scorer().counts([(" ".join(said), " ".join(heard))])[0, :3].sum()
        )


def test_cells_stay_text_in_tables():
    assert table([{"a": "x|<b>_\ny"}], "markdown").splitlines()[2] == r"| x\|\<b>\_ y |"
    assert r"\textbackslash{}input\{x\} 5\% \\" in table([{"a": "\\input{x} 5%"}], "latex")


def test_large_corpora_get_the_published_sizes():
    assert (
        compose(["data=timit"])["encoder"]["hidden_dim"] == 250
        and compose(["data=an4"])["encoder"]["hidden_dim"] == 128
    )
    assert compose(["data=librispeech", "size=small"])["encoder"]["num_layers"] == 3


def test_graves_network_has_the_papers_size_and_its_61_labels(corpora, tmp_path):
    run = train(
        tmp_path, "experiment=graves2006", "data=timit_sample", "trainer.max_steps=2", "decoder=greedy", "stages=[ctc]"
    )
    model = (recognizer := asrkit.load(run)).model
    assert sum(w.numel() for w in model.encoder.parameters()) + 62 * 201 == 114_862 and model.clock.step == 0.005
    assert recognizer.scorer.phone_map is None and "ax-h" in (run / "test.ref.txt").read_text()
    assert results(run)["test"]["protocol"] == "phones, as given, silence scored"


def test_a_recipe_skips_what_is_finished_and_writes_its_table(corpora, tmp_path):
    script = Path(asrkit.__file__).parents[1] / "recipes/timit/run.py"
    line = [
        sys.executable,
        script,
        "--out",
        tmp_path,
        "--only",
        "gmm_mono",
        "data=timit_sample",
        "gmm.mono.iterations=2",
    ]
    first, again = (
        subprocess.run([*line, "stages=[gmm_mono]"], capture_output=True, text=True, check=True) for _ in range(2)
    )
    rate = json.loads((tmp_path / "gmm_mono/1/results.json").read_text())["test"]["error_rate"]
    assert re.search(rf"gmm_mono \|.*\| {rate:.2f} \|", first.stdout) and "Kaldi, monophones | 32.7" in first.stdout
    assert "finished already" in again.stderr and again.stdout == first.stdout == (tmp_path / "RESULTS.md").read_text()
