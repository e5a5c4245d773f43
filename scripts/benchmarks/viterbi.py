"""The HMM decoder on one core, with a trigram over the 20,000 commonest words of a text that CMUdict has.

usage: viterbi.py MODEL CORPUS TEXT LM_WEIGHT
"""

import sys
from collections import Counter
from functools import partial

import torch
from common import header, measure, row

import asrkit
from asrkit.data.audio import audio_seconds
from asrkit.data.corpora import read_utterances
from asrkit.evaluation import evaluate
from asrkit.files import read_lines

torch.set_num_threads(1)
model, utterances = asrkit.load(sys.argv[1], "cpu"), read_utterances(sys.argv[2])
sentences = [model.language.normalizer(line).split() for _, line in read_lines(sys.argv[3])]
english = asrkit.Lexicon.of("cmudict").normalized(model.language.normalizer)
common = [word for word, _ in Counter(w for words in sentences for w in words).most_common() if word in english]
lexicon = {word: list(english[word]) for word in common[:20_000]}
lm = asrkit.NgramLM.estimate(([w if w in lexicon else "<unk>" for w in words] for words in sentences), 3)
seconds = sum(audio_seconds(u.audio, u.start, u.end) for u in utterances)
print(f"{len(lexicon):,} words, {sum(lm.counts):,} n-grams, {seconds / 60:.1f} minutes")
header("Beam", "WER", "Cost, from audio to words", "Real-time factor")
for beam in (model.settings.beam, 2 * model.settings.beam):
    system = model.using(lm=lm, lexicon=lexicon, beam=beam, lm_weight=float(sys.argv[4]))
    system.transcribe(torch.zeros(1600))
    cost = measure(partial(evaluate, system, utterances), 0, warm=False)
    row(beam, f"{cost.result.record['error_rate']:.2f}%", cost, f"{cost.seconds / seconds:.3f}")
