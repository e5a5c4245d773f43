import logging

import pytest
import torch
from helpers import TINY_LSTM, results, rows_of, train, weights, write_manifest

import asrkit

STILL = ["optimizer.lr=0", "trainer.max_steps=1"]


def same(a, b, part):
    return all(torch.equal(a[key], b[key]) for key in a if key.startswith(part))


def test_fine_tuning_beats_training_from_scratch(ctc_run, tiny, tmp_path):
    tuned = train(tmp_path / "a", "experiment=finetune", f"init_from={ctc_run}", *tiny, "data.epochs=3", "stages=[ctc]")
    scratch = train(tmp_path / "b", *tiny, *TINY_LSTM, "data.epochs=3")
    assert results(tuned)["test"]["error_rate"] < 60 < results(scratch)["test"]["error_rate"]


def test_rows_follow_their_tokens_even_at_equal_sizes(ctc_run, corpus, tmp_path, caplog):
    caplog.set_level(logging.INFO, "asrkit")
    rows = [row | {"text": row["text"].replace("a", "ä")} for row in rows_of(corpus.train)]
    data = ["data=custom", f"data.train={write_manifest(tmp_path / 'a.jsonl', rows)}"]
    run = train(tmp_path / "run", f"init_from={ctc_run}", *data, *STILL, "stages=[ctc]", "encoder.dropout=0.5")
    old, new = asrkit.load(ctc_run), asrkit.load(run)
    before, after = (dict(zip(r.language.tokenizer.tokens, r.model.head.linear.weight)) for r in (old, new))
    assert len(before) == len(after) and all(
        torch.equal(before[token], after[token]) for token in after if token != "ä"
    )
    assert same(weights(ctc_run), weights(run), ("frontend", "encoder")) and new.model.encoder.dropout.p == 0.5
    assert "matched by name; new: ä" in caplog.text


def test_the_encoder_is_kept_under_another_head(ctc_run, tiny, tmp_path):
    hybrid = train(
        tmp_path / "a",
        "experiment=hybrid_bilstm",
        "hybrid.start=labels",
        f"init_from={ctc_run}",
        *tiny,
        *STILL,
        "stages=[hybrid]",
    )
    again = train(tmp_path / "b", "experiment=finetune", f"init_from={hybrid}", *tiny, *STILL)
    assert same(weights(ctc_run), weights(again), "encoder") and same(weights(hybrid), weights(again), "head.linear")


def test_a_gmm_is_refitted(gmm_run, tiny, tmp_path):
    run = train(tmp_path, "experiment=finetune", f"init_from={gmm_run}", *tiny, "gmm.refit.iterations=2")
    assert same(weights(gmm_run), weights(run), "head.tying") and not same(
        weights(gmm_run), weights(run), "head.gaussians"
    )


@pytest.mark.parametrize(
    "option, moves",
    [
        ("freeze=[encoder]", False),
        ("freeze=[encoder:3]", False),
        ("freeze=[encoder:2]", True),
        ("encoder_lr_scale=0", False),
    ],
)
def test_a_frozen_encoder_stays_while_the_head_learns(ctc_run, tiny, tmp_path, option, moves):
    run = train(tmp_path, f"init_from={ctc_run}", *tiny, "trainer.max_steps=3", "stages=[ctc]", option)
    assert same(weights(ctc_run), weights(run), "encoder") != moves and not same(weights(ctc_run), weights(run), "head")


@pytest.mark.parametrize(
    "option, cause",
    [
        ("encoder=conformer", "Leave out encoder="),
        ("encoder.hidden_dim=8", "no longer fits"),
        ("experiment=gmm_mono", "cannot start from"),
    ],
)
def test_the_architecture_cannot_change(ctc_run, tiny, tmp_path, option, cause):
    with pytest.raises(ValueError, match=cause):
        train(tmp_path, f"init_from={ctc_run}", *tiny, option)
