import numpy as np
import pytest
import torch

from asrkit.adaptation.vtln import Tracts
from asrkit.data.synthesis.language import LEXICON
from asrkit.data.synthesis.voice import Voice, speak


def speech(warp, seed):
    rng = np.random.default_rng(seed)
    voice = Voice(115 * warp**2.5, warp, accent=seed)
    waves = [
        speak([p for word in rng.choice(list(LEXICON), 8) for p in LEXICON[word]], voice, rng)[0] for _ in range(4)
    ]
    return [torch.from_numpy(0.1 * wave + rng.normal(0, 1e-3, len(wave))).float() for wave in waves]


def test_known_tract_lengths_are_found_without_a_transcript():
    tracts = Tracts.fit([speech(warp, seed) for seed, warp in enumerate(np.geomspace(1 / 1.1, 1.1, 12))], 16000)
    true = [0.85, 0.92, 1.0, 1.1, 1.2, 1.3, 1.4]
    assert [tracts.warp(speech(warp, 100 + seed)) for seed, warp in enumerate(true)] == pytest.approx(true, abs=0.04)
    assert tracts.warp([torch.zeros(16000)]) == tracts.warp([torch.ones(10)]) == 1
