"""Trains each system on TIMIT, and the aligner, and writes their tables. Give data.root=DIR, or data=timit_sample."""

from asrkit.recipe import Recipe
from asrkit.scoring.runs import read_results

STANDARD = ["gmm_mono", "gmm_tri", "hybrid_bilstm", "hybrid_conformer", "ctc_bilstm", "ctc_conformer"]
GRAVES = ["graves2006_hmm", "graves2006_hybrid", "graves2006"]
CORE, COMPLETE = "core test set, 39 labels, silence scored", "complete test set, 61 labels, mean over utterances"
PUBLISHED = [
    ("Kaldi, monophones", "32.7", f"{CORE}; weights chosen on test"),
    ("Kaldi, adapted triphones", "21.6", f"{CORE}; weights chosen on test"),
    ("Kaldi, DNN on adapted features", "18.5", f"{CORE}; weights chosen on test"),
    ("Graves and others (2013), CTC, 5 x 250", "18.4", "core test set, 39 labels"),
    ("SpeechBrain, CRDNN-CTC", "14.78", "runs of silence merged, so not comparable"),
    ("Graves and others (2006), context-dependent HMM", "35.21", COMPLETE),
    ("Graves and others (2006), best path", "31.47", COMPLETE),
    ("Graves and others (2006), prefix search", "30.51", COMPLETE),
    ("Lo and Wang (2007), boundaries", "81.23% within 10 ms, 92.47% within 20", "1,312 of the complete test set"),
]

recipe = Recipe("timit", __doc__, "data=timit")
complete = ["data.test_set=complete"] * (recipe.setting("data") in (None, "timit"))
recipe.train(
    {name: [f"experiment={name}", *complete * (name not in STANDARD)] for name in [*STANDARD, *GRAVES, "align"]}
)
recipe.add_scores("Phone error", STANDARD)
recipe.add_scores("As in Graves and others (2006)", GRAVES, utterance_mean=True)
COLUMNS = {"Within 10 ms": "within_10ms", "Within 20 ms": "within_20ms", "Mean error (ms)": "mean_ms"}
for run in recipe.runs.get("align", []):
    records = read_results(run)["boundaries"].items()
    rows = [
        {"Set": name} | {title: f"{r[key]:.1f}" for title, key in COLUMNS.items()} for name, r in records if r["count"]
    ]
    recipe.add("Boundaries", rows, "Phones are aligned from their true sequence, and words from the words alone.")
recipe.finish(PUBLISHED)
