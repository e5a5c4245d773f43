"""Each search's error and time on one thread, from frame scores that are computed once.

usage: searches.py MODEL CORPUS [UTTERANCES]
"""

import sys

import torch
from common import header, measure, row

import asrkit
from asrkit.data.corpora import read_utterances
from asrkit.decoding.search import FITTING, kind_of

torch.set_num_threads(1)
model, utterances = asrkit.load(sys.argv[1], "cpu"), read_utterances(sys.argv[2])
utterances = utterances[:: max(1, len(utterances) // int((sys.argv[3:] or [len(utterances)])[0]))]
batches = list(model.scored(utterances, {}))
references = [model.reference(utterances[index]) for batch in batches for index in batch.indices]
seconds = sum(int(batch.lengths.sum()) for batch in batches) * model.model.clock.step
choices = [(name, 1, None) for name in FITTING[kind_of(model.model.head)]]
choices += [("viterbi", 10, None), ("viterbi", 10, 24)] * (choices[0][0] == "viterbi")

print(f"{len(utterances)} utterances, {seconds:.0f} s")
header("Search", "Errors (%)", "Oracle", "Entries", "With a note", "Time and memory", "Real-time factor")
for name, nbest, beam in choices:
    search = model.using(search=name, beam=beam).search(nbest)
    search(batches[0].scores[:1], batches[0].lengths[:1])
    cost = measure(lambda search=search: [found for b in batches for found in search(b.scores, b.lengths)], 1, False)
    lists = [[(reference, h.text) for h in found] for reference, found in zip(references, cost.result)]
    oracle = [pairs[model.scorer.counts(pairs)[:, :3].sum(1).argmin()] for pairs in lists]
    rates = [f"{model.scorer.record(pairs)['error_rate']:.1f}" for pairs in ([pairs[0] for pairs in lists], oracle)]
    label = f"`{name}`" + f", {nbest}-best" * (nbest > 1) + f", beam {beam}" * bool(beam)
    entries, notes = sum(map(len, lists)) / len(lists), sum(bool(found[0].note) for found in cost.result)
    row(label, *rates, f"{entries:.1f}", notes, cost, f"{cost.seconds / seconds:.2g}")
