"""Small random networks of each kind, saved by transformers and compared with it."""

import json
import shutil

import pytest
import torch
from helpers import LETTERS, SIZES, results, train, weights

import asrkit
from asrkit.encoders import Wav2Vec2, Whisper

transformers = pytest.importorskip("transformers")

LENGTHS = torch.tensor([40_000, 7777, 100])


def ragged():
    return (0.2 * torch.randn(3, 40_000) + 0.05).masked_fill(torch.arange(40_000) >= LENGTHS[:, None], torch.nan)


@pytest.mark.parametrize("kind", ["Wav2Vec2", "Hubert", "WavLM"])
@pytest.mark.parametrize("large", [False, True])
def test_wav2vec2_in_a_batch_is_the_librarys_alone(tmp_path, kind, large):
    style = {"feat_extract_norm": "layer", "do_stable_layer_norm": True} if large else {}
    theirs = getattr(transformers, f"{kind}Model")(
        getattr(transformers, f"{kind}Config")(conv_bias=True, **SIZES, **style)
    )
    theirs.eval().save_pretrained(tmp_path)
    waves = ragged()
    got, counts = Wav2Vec2(pretrained=str(tmp_path)).eval()(waves[..., None], LENGTHS)
    for b in range(2):
        torch.testing.assert_close(got[b, : counts[b]], theirs(waves[b : b + 1, : LENGTHS[b]])[0][0], atol=2e-4, rtol=0)
    assert counts[2] == 1 and got.isfinite().all()


def test_a_layer_can_be_chosen_or_all_mixed(hub_model):
    wave, length = torch.randn(1, 5000), torch.tensor([5000])
    states = transformers.Wav2Vec2Model.from_pretrained(hub_model)(wave, output_hidden_states=True).hidden_states
    second, mixed = (
        Wav2Vec2(pretrained=str(hub_model), layer=layer).eval()(wave[..., None], length)[0] for layer in (2, "mix")
    )
    torch.testing.assert_close(second, states[2], atol=1e-4, rtol=0)
    torch.testing.assert_close(mixed, torch.stack(states[1:]).mean(0), atol=1e-3, rtol=0)


def test_whisper_is_the_librarys_and_takes_any_length(tmp_path):
    sizes = {"d_model": 24, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    theirs = transformers.WhisperModel(transformers.WhisperConfig(max_source_positions=50, **sizes)).eval()
    theirs.save_pretrained(tmp_path)
    ours, waves = Whisper(pretrained=str(tmp_path)).eval(), ragged()
    waves[0, 15_000:16_000] = 0  # The library reflects the end of its window, where asrkit pads with silence.
    features = transformers.WhisperFeatureExtractor(chunk_length=1)(
        waves[0, :16000].numpy(), sampling_rate=16000, return_tensors="pt"
    )
    expected = theirs.encoder(features.input_features)[0]
    torch.testing.assert_close(ours(waves[:1, :16000, None], torch.tensor([16000]))[0], expected, atol=1e-3, rtol=0)
    together, counts = ours(waves[..., None], LENGTHS)
    for b in range(3):
        alone = ours(waves[b : b + 1, : LENGTHS[b], None], LENGTHS[b : b + 1])[0]
        torch.testing.assert_close(together[b, : counts[b]], alone[0], atol=1e-4, rtol=0)


def test_a_hub_model_transcribes_as_the_library_does(hub_model, corpus):
    wave = asrkit.read_audio(corpus.dev[0].audio)
    inputs = transformers.Wav2Vec2FeatureExtractor()(wave.numpy(), sampling_rate=16000, return_tensors="pt")
    path = transformers.Wav2Vec2ForCTC.from_pretrained(hub_model)(inputs.input_values).logits[0].argmax(-1)
    expected = "".join(LETTERS[k] for k in path.unique_consecutive() if k < len(LETTERS)).replace("|", " ")
    assert asrkit.load(hub_model, precision="32").transcribe(wave).text.split() == expected.split() != []


def test_a_config_cannot_name_code(hub_model):
    config = json.loads((hub_model / "config.json").read_text())
    hostile = {"auto_map": {"AutoModel": "x.Y"}, "_attn_implementation_internal": "a/b", "attn_implementation": "a/b"}
    assert not Wav2Vec2(config=config | hostile).stored["config"].keys() & hostile.keys()
    with pytest.raises(ValueError, match="model types"):
        Wav2Vec2(config=config | {"model_type": "bert"})


def test_a_fine_tuned_model_loads_without_its_source(hub_model, tiny, tmp_path):
    source = shutil.copytree(hub_model, tmp_path / "source")
    run = train(tmp_path / "run", "experiment=finetune", f"init_from={source}", *tiny, "data.epochs=1", "stages=[ctc]")
    before = asrkit.load(source).model.state_dict()
    shutil.rmtree(source)
    after = asrkit.load(run).model.state_dict()
    changed = {key for key in before if key.startswith("encoder") and not torch.equal(before[key], after[key])}
    assert changed and not any("feature_extractor" in key for key in changed)


@pytest.mark.parametrize(
    "head", [["stages=[ctc]"], ["experiment=hybrid_bilstm", "hybrid.start=labels", "stages=[hybrid]"]]
)
def test_a_frozen_encoder_runs_once_on_each_utterance(hub_model, tiny, tmp_path, monkeypatch, head):
    calls, real = [], Wav2Vec2.hidden
    monkeypatch.setattr(Wav2Vec2, "hidden", lambda self, x, n: calls.append(len(x)) or real(self, x, n))
    encoder = ["encoder=wav2vec2", f"encoder.pretrained={hub_model}", "encoder.layer=mix", "freeze=[encoder]"]
    run = train(tmp_path, *head, *encoder, *tiny, "augment=none", "data.epochs=4", "epoch_scale=1", "hybrid.realign=[]")
    scored = sum(results(run)[split]["utterances"] for split in ("dev", "test"))
    drawn = (run / "report.html").read_text().count("Spectrogram and posteriors")
    assert sum(calls) == 15 + 3 + scored + drawn and weights(run)["encoder.mix"].any()
