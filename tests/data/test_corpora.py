import functools
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import write_manifest

from asrkit.data.corpora import ARCHIVES, load_corpus
from asrkit.data.corpora.timit import CORE_TEST_SPEAKERS, DEV_SPEAKERS
from asrkit.data.formats import read_manifest


def speakers(utterances):
    return {u.speaker for u in utterances}


def test_a_manifest_as_windows_saves_it(tmp_path):
    lines = [
        '{"Audio": "a\\\\x.wav", "text": "Hi", "age": 7}',
        "",
        '{"audio": "b/x.wav", "text": "", "start": 1, "duration": 2}',
    ]
    (tmp_path / "m.jsonl").write_text("\ufeff" + "\r\n".join(lines))
    first, second = read_manifest(tmp_path / "m.jsonl")
    assert (first.id, first.audio, first.extra) == ("a/x", str(tmp_path / "a" / "x.wav"), {"age": 7})
    assert (second.id, second.start, second.end) == ("b/x", 1, 3)


@pytest.mark.parametrize(
    "row, cause",
    [
        ({"audio": "b.wav"}, "no 'text'"),
        ({"audio": "b.wav", "text": "", "id": "a"}, "already used"),
        ({"audio": "b.wav", "text": "", "start": "1,5"}, "number of seconds"),
        ([], "one JSON object"),
    ],
)
def test_a_bad_manifest_line_is_named(tmp_path, row, cause):
    with pytest.raises(ValueError, match=f"m.jsonl, line 2: .*{cause}"):
        read_manifest(write_manifest(tmp_path / "m.jsonl", [{"audio": "a.wav", "text": "a"}, row]))


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit_has_its_standard_split_in_either_case(tmp_path, case):
    halves = {
        "train": [f"mt{n:03}" for n in range(462)],
        "test": [*CORE_TEST_SPEAKERS, *DEV_SPEAKERS, *(f"fo{n:03}" for n in range(94))],
    }
    for half, names in halves.items():
        for name in names:
            (folder := tmp_path / case(f"timit/{half}/dr1/{name}")).mkdir(parents=True)
            for stem in ["sa1", "sa2", *(f"sx{n}" for n in range(8))]:
                (folder / case(f"{stem}.phn")).write_text("0 1600 h#\n1600 3200 ax-h\n")
    corpus = load_corpus("timit", tmp_path)
    assert list(map(len, (corpus.train, corpus.dev, corpus.test))) == [3696, 400, 192]
    assert corpus.test[0].phones == ("h#", "ax-h") and corpus.test[0].phone_spans[1].start == 0.1
    complete = load_corpus("timit", tmp_path, test_set="complete")
    assert len(complete.test) == 1344 and not speakers(complete.dev) & speakers(complete.test + complete.train)


def test_timits_speakers_are_kaldis(samples):
    for name, expected in (("dev", DEV_SPEAKERS), ("test", CORE_TEST_SPEAKERS)):
        assert set((samples / "timit" / f"{name}_spk.list").read_text().split()) == expected


def test_the_real_corpora_have_their_sizes(corpora):
    an4, fsdd, sample = (load_corpus(name, corpora / name) for name in ("an4", "fsdd", "timit_sample"))
    assert len(an4.train + an4.dev) == 948 and sum(len(u.text.split()) for u in an4.test) == 773
    assert not speakers(an4.train) & speakers(an4.dev)
    assert {u.id.rpartition("_")[2] for u in fsdd.dev} == set("56789") and fsdd.test[0].text == "zero"
    assert sample.test and not any("_sa" in u.id for u in sample.dev + sample.test)


def test_synthetic_speakers_are_disjoint_and_their_times_true(corpus):
    assert not speakers(corpus.train) & speakers(corpus.dev + corpus.test)
    for u in corpus.dev:
        assert [span.label for span in u.word_spans] == u.text.split()
        assert u.phone_spans[-1].end == pytest.approx(soundfile.info(u.audio).duration)


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_an_archive_is_downloaded_checked_and_read(server, tmp_path, monkeypatch):
    for part in ("train-clean-5", "dev-clean-2"):
        for reader in "123":
            (chapter := tmp_path / part / "LibriSpeech" / part / reader / "9").mkdir(parents=True)
            (chapter / f"{reader}-9.trans.txt").write_text(f"{reader}-9-0000 HELLO\n")
            soundfile.write(chapter / f"{reader}-9-0000.flac", np.zeros(160), 16000)
        packed = Path(shutil.make_archive(server[0] / part, "gztar", tmp_path / part))
        checksum = f"md5:{hashlib.md5(packed.read_bytes()).hexdigest()}"
        monkeypatch.setitem(
            ARCHIVES, part, replace(ARCHIVES[part], url=f"{server[1]}/{packed.name}", checksum=checksum)
        )
    corpus = load_corpus("mini_librispeech", tmp_path / "good")
    assert list(map(len, (corpus.train, corpus.dev, corpus.test))) == [2, 1, 3] and Path(corpus.test[0].audio).exists()
    (server[0] / "train-clean-5.tar.gz").write_bytes(b"other bytes")
    with pytest.raises(OSError, match="Could not get"):
        load_corpus("mini_librispeech", tmp_path / "bad")
    assert not list((tmp_path / "bad").rglob("*.*"))


def test_an_archive_with_too_few_recordings_is_not_kept(server, tmp_path, monkeypatch):
    (recordings := tmp_path / "made" / ARCHIVES["fsdd"].inside / "recordings").mkdir(parents=True)
    soundfile.write(recordings / "7_ann_0.wav", np.zeros(80), 8000)
    shutil.make_archive(server[0] / "a", "zip", tmp_path / "made")
    monkeypatch.setitem(ARCHIVES, "fsdd", replace(ARCHIVES["fsdd"], url=f"{server[1]}/a.zip"))
    with pytest.raises(OSError, match="holds 1 recordings"):
        load_corpus("fsdd", tmp_path / "fsdd")
    monkeypatch.setitem(ARCHIVES, "fsdd", replace(ARCHIVES["fsdd"], recordings=1))
    assert load_corpus("fsdd", tmp_path / "fsdd").test[0].text == "seven"
