import gzip
import json
import os
import random
import shutil

import numpy as np
import pytest
import soundfile
import torch
from helpers import mutated, write_manifest

from asrkit.data import durations
from asrkit.data.audio import read_part
from asrkit.data.corpora import read_utterances
from asrkit.data.formats.commands import command_source
from asrkit.records import Utterance

RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "clips/r.wav"}], "duration": 2.0}
SUPERVISIONS = [
    {
        "id": "a",
        "recording_id": "r",
        "start": 0.0,
        "duration": 0.5,
        "channel": [0, 1],
        "text": 'Say "hi", Zoë',
        "speaker": "s",
    },
    {"id": "b", "recording_id": "r", "start": 0.5, "duration": 1.25, "channel": [0, 1], "text": "No", "speaker": "t"},
]
EXPECTED = [("a", 'Say "hi", Zoë', "s", 0, 0.5), ("b", "No", "t", 0.5, 1.75)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


CORPORA = {
    "kaldi": {
        "data/dev/wav.scp": "r sox clips/r.wav -t wav -r 16000 -b 16 - |\n",
        "data/dev/segments": "a r 0 0.5\nb\tr  0.5 1.75\n",
        "data/dev/text": 'b No\r\n\r\na Say "hi", Zoë\r\n',
        "data/dev/utt2spk": "a s\nb t\n",
        "data/dev/spk2age": "s 7\nt 30\n",
    },
    "lhotse": {"m/x_supervisions_dev.jsonl": lines(SUPERVISIONS), "m/x_recordings_dev.jsonl": lines([RECORDING])},
    "lhotse arrays": {
        "m/audio.json": json.dumps([RECORDING], indent=1),
        "m/supervision.json": json.dumps(SUPERVISIONS),
    },
    "cuts": {
        "cuts.jsonl": lines(
            {"id": s["id"], "start": s["start"], "supervisions": [s | {"start": 0}], "recording": RECORDING}
            for s in SUPERVISIONS
        )
    },
    "nemo": {
        "m/dev.json": lines(
            {
                "audio_filepath": "clips/r.wav",
                "offset": s["start"],
                **{k: s[k] for k in ("id", "duration", "text", "speaker")},
            }
            for s in SUPERVISIONS
        )
    },
    "speechbrain": {
        "t.csv": "ID,duration,wav,start,stop,spk_id,wrd\n"
        'a,0.5,$data_root/clips/r.wav,0,4000,s,"Say ""hi"", Zoë"\n'
        "b,1.25,$data_root/clips/r.wav,4000,14000,t,No\n"
    },
    "speechbrain json": {
        "t.json": json.dumps(
            {
                key: {"wav": "{data_root}/clips/r.wav", "words": text, "spk_id": who, "start": a, "end": b}
                for key, text, who, a, b in EXPECTED
            },
            indent=2,
        )
    },
    "common voice": {
        "dev.tsv": "client_id\tpath\tsentence\tid\tstart\tend\tage\n"
        's\tr.wav\tSay "hi", Zoë\ta\t0\t0.5\t\nt\tr.wav\tNo\tb\t0.5\t1.75\t\n'
    },
    "spreadsheet": {
        "t.csv": "\ufeffMy corpus;;\r\n;;\r\nID;File Name;Transcript;Speaker;Start;End;\r\n"
        'a;clips\\r.wav;"Say ""hi"", Zoë";s;0;0,5;\r\n;;;;;;\r\nb; clips/r.wav ;No;t;0,5;1,75;'
    },
}


@pytest.fixture
def written(tmp_path):
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips/r.wav", np.tile([0.25, -0.5], (16000, 1)), 8000)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
        first = tmp_path / next(iter(files))
        return str(first.parent if first.name == "wav.scp" else first)

    return write


@pytest.mark.parametrize("kind", CORPORA)
def test_every_toolkits_corpus_gives_the_same_utterances(kind, written, tmp_path):
    found = read_utterances(written(CORPORA[kind]))
    assert [(u.id, u.text, u.speaker, u.start, u.end) for u in found] == EXPECTED
    assert {(u.audio, u.channel) for u in found} == {(str(tmp_path / "clips/r.wav"), None)}


@pytest.mark.parametrize("kind", CORPORA)
def test_a_damaged_corpus_is_read_or_refused_by_name(kind, written, tmp_path):
    rng = random.Random(0)
    for _ in range(150):
        name = rng.choice(list(CORPORA[kind]))
        try:
            found = read_utterances(written(CORPORA[kind] | {name: mutated(CORPORA[kind][name], rng)}))
            assert all(0 <= u.start < (u.end or 1e11) for u in found)
        except (ValueError, OSError) as error:
            assert str(tmp_path) in str(error)


def test_a_linked_speaker_folder_is_read_once(written, tmp_path):
    written({"clips/r.txt": "hello", "corpus/.keep": ""})
    (tmp_path / "corpus/ann").symlink_to(tmp_path / "clips")
    (tmp_path / "corpus/again").symlink_to(tmp_path / "corpus")
    assert [(u.speaker, u.text) for u in read_utterances(str(tmp_path / "corpus"))] == [("ann", "hello")]


def test_a_channel_is_read_alone(written):
    kaldi = CORPORA["kaldi"] | {"data/dev/wav.scp": "r /kaldi/tools/sph2pipe -f wav -p -c 2 clips/r.wav |"}
    lhotse = CORPORA["lhotse"] | {"m/x_supervisions_dev.jsonl": lines([SUPERVISIONS[0] | {"channel": 1}])}
    for files in (kaldi, lhotse):
        assert torch.equal(read_part(read_utterances(written(files))[0], 8000), torch.full((4000,), -0.5))


@pytest.mark.parametrize(
    "command", ["flac -c -d -s 'a b' |", "flac -cds 'a b'|", "sox -t flac 'a b' -t wav - |", 'cat "a b" |']
)
def test_a_command_that_only_decodes_names_its_file(command):
    assert command_source(command)["audio"] == "a b"


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9",
        "sox -r 16000 a.wav -t wav -",
        "sox -v 2 a.wav -t wav -",
        "sox a.wav b.wav -t wav -",
        "sph2pipe -f wav -t 1:2 a.sph",
        "flac -cd --skip=100 a.flac",
        "cat a.wav | sox - -t wav - reverse",
        "cat $(touch ran)",
        "touch ran",
    ],
)
def test_any_other_command_is_refused_and_never_run(command, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"wav\.scp, line 1: asrkit runs no commands"):
        read_utterances(written(CORPORA["kaldi"] | {"data/dev/wav.scp": f"r {command} |"}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (CORPORA["kaldi"] | {"data/dev/text": "a x\n"}, "segments, line 2: .*text has no line for b"),
        (CORPORA["kaldi"] | {"data/dev/text": "a x\nb x\nc x"}, "text, line 3: .*segments has no line for c"),
        (CORPORA["kaldi"] | {"data/dev/wav.scp": "r sox clips/r.wav -r 4000 -t wav - |"}, "lowers the rate"),
        ({"t.csv": "audio,text\nr.wav,well, no"}, "line 2: the row has 3 cells.*quotation marks"),
        ({"t.csv": 'audio,text\n\nr.wav,"well\nq.wav,no'}, "line 3: a quotation mark is out of place"),
        ({"t.csv": "r.wav|hello"}, "line 1: no heading"),
        ({"t.csv": "audio,sentence,transcript\nr.wav,a,b"}, "line 1: both 'sentence' and 'transcript'"),
        ({"t.csv": "audio,text,start,stop\nclips/r.wav,a,0.5,1.5"}, "line 2: start and stop are taken for samples"),
        ({"t.csv": "audio,text\nr.wav,caf\udce9"}, "line 2: not UTF-8"),
        ({"supervisions.jsonl": lines(SUPERVISIONS)}, "must lie side by side"),
    ],
)
def test_a_fault_names_its_file_line_and_cause(files, message, written):
    with pytest.raises((ValueError, OSError), match=message):
        read_utterances(written(files))


def test_a_gzip_file_that_unpacks_to_one_huge_line_is_refused(tmp_path):
    (tmp_path / "m.jsonl.gz").write_bytes(gzip.compress(b" " * (1 << 20)) * 4000)
    with pytest.raises(ValueError, match="line 1: a line must be shorter"):
        read_utterances(str(tmp_path / "m.jsonl.gz"))


def test_other_toolkits_own_files(samples, tmp_path):
    for source in ("kaldi_dir", "lhotse/supervisions.jsonl.gz"):
        problems = []
        assert not read_utterances(str(samples / "formats" / source), problems=problems, strict=False)
        assert len(problems) == 38 and all("asrkit runs no commands" in problem for problem in problems)
    shutil.copytree(samples / "formats/sphere", tmp_path / "test/fixtures")
    found = read_utterances(str(samples / "formats/lhotse/supervision.json"), tmp_path, need_text=False)
    assert [(u.start, round(u.end, 6), u.channel) for u in found] == [
        (0.1, 0.4, None),
        (0.5, 0.9, None),
        (0.1, 0.3, 0),
        (0.3, 0.5, 0),
    ]
    assert len(read_part(found[3], 8000)) == 1600


def test_inspect_lists_every_problem(written, cli, tmp_path):
    rows = [
        {"audio": "clips/r.wav", "text": "hello zzyzxq", "speaker": "s", "age": 7},
        {"audio": "gone.wav", "text": "a"},
    ]
    rows += [{"audio": "clips/r.wav", "text": " ", "start": 1, "id": "e"}, {"text": "a"}]
    status, out, _ = cli("inspect", write_manifest(tmp_path / "m.jsonl", rows), "--json")
    found = json.loads(out)
    assert (status, found["hours"], found["speakers"], found["missing_words"]) == (1, 3 / 3600, 1, {"zzyzxq": 1})
    assert found["files"] == {"WAV at 8,000 Hz, 2 channels": 1} and len(found["problems"]) == 3
    status, out, _ = cli("inspect", written(CORPORA["kaldi"]))
    assert status == 0 and "fields      age" in out and "zoë (1)" in out


def test_a_scan_is_cached_until_a_file_changes(written, tmp_path, monkeypatch):
    monkeypatch.setattr(durations, "CACHED_FROM", 1)
    utterances, path = [Utterance("r", str(tmp_path / "clips/r.wav"))], tmp_path / "clips/r.wav"
    assert durations.scan(utterances, "") == [2.0]
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert durations.scan(utterances, "") == [2.0]
    soundfile.write(path, np.zeros(8000), 8000)
    assert durations.scan(utterances, "") == [1.0]
