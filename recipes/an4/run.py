"""Trains each system on AN4, with the corpus's flat unigram as Kaldi's recipe has it, and writes their table."""

from asrkit.data.corpora import load_corpus
from asrkit.recipe import Recipe

SYSTEMS = ["gmm_mono", "gmm_tri", "hybrid_bilstm", "hybrid_conformer", "ctc_bilstm", "ctc_conformer"]
KALDI = "all 948 training utterances; flat unigram; weights chosen on test"
PUBLISHED = [
    ("Kaldi, monophones", "10.61", KALDI),
    ("Kaldi, adapted triphones", "5.95", KALDI),
    ("ESPnet, Transformer", "7.4", "with a language model"),
    ("deepspeech.pytorch", "9.57", "no language model"),
]

recipe = Recipe("an4", __doc__, "data=an4")
flat = load_corpus("an4", recipe.setting("data.root")).lexicon.with_suffix(".lm")
recipe.train({name: [f"experiment={name}", f"lm={flat}"] for name in SYSTEMS})
recipe.add_scores("Word error", SYSTEMS)
recipe.finish(PUBLISHED)
