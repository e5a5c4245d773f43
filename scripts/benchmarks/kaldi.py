"""The whole monophone job on AN4, from audio to score, against Kaldi's programs on the same cores.

usage: kaldi.py KALDI_BIN

Kaldi runs with the settings of its AN4 recipe: 40 iterations, 1,000 Gaussians, position-dependent phones, five states
of silence. Both sides train on asrkit's train split, decode dev and test, and choose their weights on dev.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from common import header, ratio, row, run, threads

from asrkit.data.corpora import SPLITS, load_corpus
from asrkit.scoring.errors import Scorer
from asrkit.text.lexicon import Lexicon

REALIGN = {*range(1, 11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38}
SCALES = "--transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1"
CORPUS = load_corpus("an4")
ARPA, JOBS = CORPUS.lexicon.with_suffix(".lm"), range(threads())


def shell(line: str) -> str:
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{line}\n{done.stderr[-2000:]}")
    return done.stdout


def in_parallel(lines: list[str]) -> list[str]:
    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(shell, lines))


def each_job(line: str) -> None:
    in_parallel([line.replace("JOB", str(job)) for job in JOBS])


def write(name: str, lines: list[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def topology(phones: range, arcs: list[dict[int, float]]) -> str:
    states = (
        f"<State> {s} <PdfClass> {s} " + " ".join(f"<Transition> {t} {p}" for t, p in out.items())
        for s, out in enumerate(arcs)
    )
    body = " </State> ".join([*states, f"<State> {len(arcs)}"])
    return f"<TopologyEntry> <ForPhones> {' '.join(map(str, phones))} </ForPhones> {body} </State> </TopologyEntry>"


def prepare_language() -> list[str]:
    """Phone 1 is silence, and each other phone has four numbers: first, last, inside and alone in its word."""
    lexicon = Lexicon.read(CORPUS.lexicon)
    words, phones = ["<eps>", *sorted(lexicon)], sorted(lexicon.phones)
    count, half, seen = 2 + 4 * len(phones), math.log(2), {}
    plain, marked = ([f"0 1 0 0 {half}", f"0 2 0 0 {half}", "2 1 1 0", "1 0"] for _ in range(2))
    for number, (word, said, _) in enumerate(lexicon.entries()):
        places = [3] if len(said) == 1 else [0, *[2] * (len(said) - 2), 1]
        ids = [2 + 4 * phones.index(phone) + place for phone, place in zip(said, places)]
        seen[said] = seen.get(said, 0) + 1
        for arcs, labels in ((plain, ids), (marked, [*ids, count + seen[said]])):
            nodes = [1, *range(3 + 30 * number, 2 + 30 * number + len(labels))]
            outputs = [words.index(word), *[0] * len(labels)]
            arcs += [f"{a} {b} {label} {out}" for a, b, label, out in zip(nodes, nodes[1:], labels, outputs)]
            arcs += [f"{nodes[-1]} {end} {labels[-1]} {outputs[len(labels) - 1]} {half}" for end in (1, 2)]
    write("L.txt", plain)
    write("Ld.txt", [*marked, f"1 1 {count} {len(words)}"])
    write("words.txt", [f"{word} {index}" for index, word in enumerate([*words, "#0", "<s>", "</s>"])])
    write("disambig", [str(count + n) for n in range(1 + max(seen.values()))])
    write("sets", ["1", *(" ".join(map(str, range(first, first + 4))) for first in range(2, count, 4))])
    silence = [dict.fromkeys(range(4), 0.25), *[dict.fromkeys(range(1, 5), 0.25)] * 3, {4: 0.75, 5: 0.25}]
    speech = [{s: 0.75, s + 1: 0.25} for s in range(3)]
    write("topo", ["<Topology>", topology(range(2, count), speech), topology(range(1, 2), silence), "</Topology>"])
    for name in ("L", "Ld"):
        shell(f"fstcompile {name}.txt | fstconnect | fstarcsort --sort_type=olabel > {name}.fst")
    shell(f"arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt {ARPA} G.fst")
    return words


def features(split: str) -> str:
    stem = f"ark:{split}.JOB"
    return f"'ark:apply-cmvn --utt2spk={stem}.spk {stem}.cmvn {stem}.ark ark:- | add-deltas ark:- ark:- |'"


def kaldi_job() -> None:
    words = prepare_language()
    for split in SPLITS:
        utterances = getattr(CORPUS, split)
        for job in JOBS:
            speakers = sorted({u.speaker for u in utterances})[job :: len(JOBS)]
            mine = [u for u in utterances if u.speaker in speakers]
            write(f"{split}.{job}.scp", [f"{u.id} {u.audio}" for u in mine])
            write(f"{split}.{job}.spk", [f"{u.id} {u.speaker}" for u in mine])
            write(f"{split}.{job}.utt", [" ".join([s, *(u.id for u in mine if u.speaker == s)]) for s in speakers])
            write(
                f"{split}.{job}.text", [" ".join([u.id, *(str(words.index(w)) for w in u.text.split())]) for u in mine]
            )
        each_job(f"compute-mfcc-feats --use-energy=false scp:{split}.JOB.scp ark:{split}.JOB.ark")
        each_job(f"compute-cmvn-stats --spk2utt=ark:{split}.JOB.utt ark:{split}.JOB.ark ark:{split}.JOB.cmvn")
    train = features("train")
    shell(f"gmm-init-mono --shared-phones=sets --train-feats={train.replace('JOB', '0')} topo 39 0.mdl tree")
    each_job("compile-train-graphs tree 0.mdl L.fst ark:train.JOB.text ark:JOB.fsts")
    each_job(f"align-equal-compiled ark:JOB.fsts {train} ark:JOB.ali")
    gaussians = int(shell("gmm-info 0.mdl").split()[-1])
    more = (1000 - gaussians) // 30
    for n in range(40):
        if n in REALIGN:
            beams = f"--beam={6 if n == 1 else 10} --retry-beam=40"
            each_job(f"gmm-align-compiled {SCALES} {beams} {n}.mdl ark:JOB.fsts {train} ark:JOB.ali")
        each_job(f"gmm-acc-stats-ali {n}.mdl {train} ark:JOB.ali JOB.acc")
        options = f"--mix-up={gaussians} --power=0.25" + " --min-gaussian-occupancy=3" * (n == 0)
        shell(f"gmm-est {options} {n}.mdl 'gmm-sum-accs - *.acc |' {n + 1}.mdl")
        gaussians += more * (0 < n <= 30)
    shell(
        "fsttablecompose Ld.fst G.fst | fstdeterminizestar --use-log=true | fstminimizeencoded | fstpushspecial"
        " | fstcomposecontext --context-size=1 --central-position=0 --read-disambig-syms=disambig ilabels"
        " | fstarcsort > CLG.fst && make-h-transducer --disambig-syms-out=tids ilabels tree 40.mdl"
        " | fsttablecompose - CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols tids | fstrmepslocal"
        " | fstminimizeencoded | add-self-loops --self-loop-scale=0.1 --reorder=true 40.mdl > HCLG.fst"
    )
    search = "--max-active=7000 --beam=13 --lattice-beam=6 --acoustic-scale=0.083333 --allow-partial=true"
    for split in SPLITS[1:]:
        each_job(f"gmm-latgen-faster {search} 40.mdl HCLG.fst {features(split)} ark:{split}.JOB.lat")

    def rates(split: str, grid: list[tuple[int, float]]) -> list[float]:
        line = "cat {}.*.lat | lattice-scale --inv-acoustic-scale={} ark:- ark:- | lattice-add-penalty"
        line += " --word-ins-penalty={} ark:- ark:- | lattice-best-path ark:- ark,t:-"
        found = []
        for output in in_parallel([line.format(split, *point) for point in grid]):
            texts = {key: " ".join(words[int(k)] for k in ids) for key, *ids in map(str.split, output.splitlines())}
            found.append(Scorer().record((u.text, texts.get(u.id, "")) for u in getattr(CORPUS, split))["error_rate"])
        return found

    grid = list(product(range(7, 18), (0, 0.5, 1)))
    dev, point = min(zip(rates("dev", grid), grid))
    print(json.dumps({"dev": {"error_rate": dev}, "test": {"error_rate": rates("test", [point])[0]}}))


def main(binaries: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = os.environ | {"PATH": f"{Path(binaries).absolute()}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
        theirs = run([sys.executable, Path(__file__).absolute(), "--job"], cwd=folder, env=path)
        options = "experiment=gmm_mono", "data=an4", f"lm={ARPA}", f"run_dir={folder}/run"
        ours = run([sys.executable, "-m", "asrkit", "train", *options])
        scores = json.loads(Path(folder, "run", "results.json").read_text()), json.loads(theirs.result)
    header("AN4 monophones", "Dev WER", "Test WER", "Cost", "Times asrkit's")
    for name, cost, score in zip(("asrkit", "Kaldi"), (ours, theirs), scores):
        row(name, *(f"{score[split]['error_rate']:.2f}%" for split in SPLITS[1:]), cost, ratio(ours, cost))


if __name__ == "__main__":
    kaldi_job() if sys.argv[1] == "--job" else main(sys.argv[1])
