"""Trains whole-word HMMs and DTW templates on FSDD, and tests them on single digits and on strings joined from them."""

import asrkit
from asrkit.data.corpora import load_corpus
from asrkit.data.formats import read_manifest
from asrkit.data.strings import write_strings
from asrkit.evaluation import evaluate
from asrkit.recipe import Recipe

KINDS = ["digits_hmm", "digits_dtw"]
recipe = Recipe("digits", __doc__, "data=fsdd")
root = recipe.setting("data.root")
speakers = sorted({u.speaker for u in load_corpus("fsdd", root).test})
systems = {kind: [f"experiment={kind}"] for kind in KINDS}
recipe.train(systems | {f"{k}-{s}": [*systems[k], f"data.held_out={s}"] for k in KINDS for s in speakers})


def errors(run, speaker, sizes):
    """The errors and the words for single digits and for strings, each without and with the number of words."""
    model, single = asrkit.load(run), load_corpus("fsdd", root, held_out=speaker).test
    if not (path := recipe.folder / "strings" / f"{speaker or 'test'}.jsonl").exists():
        write_strings(path, single if speaker else 5 * single, 8000, sizes)
    for utterances in (single, read_manifest(path)):
        lengths = {
            n: [u for u in utterances if len(u.text.split()) == n] for n in {len(u.text.split()) for u in utterances}
        }
        for parts in ([(model, utterances)], [(model.using(num_words=n), part) for n, part in lengths.items()]):
            records = [evaluate(*part).record for part in parts]
            yield (
                sum(r["error_rate"] * r["reference_tokens"] for r in records),
                sum(r["reference_tokens"] for r in records),
            )


def row(name, parts):
    titles = "Single digits", "Single, count given", "Strings", "Strings, count given"
    totals = [[sum(column) for column in zip(*cell)] for cell in zip(*parts)]
    return {"System": name} | {
        title: f"{wrong / words:.2f} of {words:,}" for title, (wrong, words) in zip(titles, totals)
    }


own = [row(kind, [errors(recipe.runs[kind][0], None, (3, 7))]) for kind in KINDS if kind in recipe.runs]
recipe.add(
    "The corpus's own split",
    own,
    "Word error in percent. Strings have 3 to 7 digits, and use each test take five times.",
)
rows = []
for kind in KINDS:
    found = {
        s: list(errors(recipe.runs[f"{kind}-{s}"][0], s, (4, 4))) for s in speakers if f"{kind}-{s}" in recipe.runs
    }
    rows += [row(f"{kind}, {s}", [part]) for s, part in found.items()] + [row(f"{kind}, all", found.values())] * bool(
        found
    )
recipe.add(
    "Each speaker left out in turn",
    rows,
    "Word error in percent on that speaker's takes but 5 to 9. Strings have 4 digits.",
)
recipe.finish([])
