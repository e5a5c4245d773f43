"""Trains each system on LibriSpeech and writes their table. With tokenizer=phone they recognise phones."""

from asrkit.recipe import Recipe

HYBRIDS = ["hybrid_bilstm", "hybrid_conformer"]
SYSTEMS = ["gmm_tri", "gmm_mono", "graves2006", "ctc_bilstm", "ctc_conformer", *HYBRIDS]
MINI = "words; mini_librispeech, tuned and scored on dev-clean-2, with the small LibriSpeech trigram"
PUBLISHED = [
    ("Kaldi, adapted triphones", "18.10", MINI),
    ("Kaldi, chain TDNN", "10.64", MINI),
    ("wav2vec2-base-960h", "3.4", "words; 960 hours and pretraining, test-clean, no language model"),
]

recipe = Recipe("librispeech", __doc__, "data=librispeech")
triphones = f"hybrid.gmm={recipe.folder / 'gmm_tri' / recipe.options.seeds.split(',')[0]}"
recipe.train({name: [f"experiment={name}", *[triphones] * (name in HYBRIDS)] for name in SYSTEMS})
recipe.add_scores("Error rates", SYSTEMS)
is_subset = recipe.setting("data") == "custom" or recipe.setting("data.hours") or recipe.setting("tokenizer") == "phone"
recipe.finish([] if is_subset else PUBLISHED)
