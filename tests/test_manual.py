"""The manual's examples run as they are written, but on a few seconds of speech and for one step."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer
from helpers import rows_of, write_manifest

import asrkit
from asrkit.cli.app import app
from asrkit.cli.train import main as train
from asrkit.tiers import write_textgrid
from asrkit.training.configs import compose

ROOT = Path(asrkit.__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = ["data.epochs=1", "trainer.max_steps=1", "gmm.mono.iterations=2", "gmm.tri.iterations=1", "gmm.tri.adapt=false"]
BRIEF += ["decoder.lm_weight=5", "decoder.bonus=0", "trainer.accelerator=cpu", "logger=csv"]


def blocks(page):
    return re.findall(
        r"(?:Save this as `(\S+)`[^`]*|and this as `(\S+)`[^`]*)?```(\w*)\n(.*?)```", page.read_text(), re.DOTALL
    )


@pytest.fixture
def desk(tmp_path, monkeypatch, corpus, ctc_run, gmm_run):
    """A folder with the files that the manual speaks of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ctc_run, "runs/a")
    shutil.copytree(gmm_run, "runs/hmm")
    for name in ("hello.wav", "lecture.mp3"):
        shutil.copy(corpus.test[0].audio, name)
    for folder in ("mine", "corpus", "more", "recordings"):
        os.mkdir(folder)
        for u in corpus.train[:6]:
            shutil.copy(u.audio, folder)
            Path(folder, f"{u.id}.txt").write_text(u.text)
    for u in corpus.train[:6]:
        write_textgrid(Path("more", f"{u.id}.TextGrid"), {"words": u.word_spans}, u.seconds)
    for split in ("train", "dev", "test"):
        write_manifest(Path(f"{split}.jsonl"), rows_of(getattr(corpus, split)[:6]))
    Path("books.txt").write_text("\n".join(u.text for u in corpus.train))
    asrkit.NgramLM.estimate(u.text for u in corpus.train).to_arpa("words.arpa")
    shutil.copy(corpus.lexicon, "words.dict")
    for kind in ("ref", "hyp"):
        shutil.copy(ctc_run / f"test.{kind}.txt", f"{kind}.txt")
    Path("commands.gram").write_text(next(code for *_, code in blocks(ROOT / "docs/search.md") if "JSGF" in code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, desk, tiny, hub_model, cli, monkeypatch):
    monkeypatch.setattr("asrkit.reports.page.write_report", lambda *_: None)  # It has tests of its own.
    names = {}
    for first, second, language, code in blocks(page):
        if path := first or second:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(code)
        elif language == "python":
            exec(code, names)
        for line in re.findall(r"^(?:srun )?asrkit (.*)", code, re.MULTILINE):
            line = line.replace("facebook/wav2vec2-base-960h", str(hub_model))
            command, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
            if command != "train":
                status, _, messages = cli(command, *arguments)
                assert status == 0, messages
            elif re.search(r"devices=|encoder=w|^train -m", line):  # These need GPUs, the hub or minutes.
                assert compose([argument.partition(",")[0] for argument in arguments if "=" in argument])["stages"]
            elif "data=custom" in arguments:
                train([*arguments, *BRIEF])
            else:
                compose(arguments)
                train([*(a for a in arguments if not a.startswith(("data=", "data.root="))), *tiny, *BRIEF])


def test_the_reference_names_every_command_and_option():
    text = (ROOT / "docs/reference.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"| `{name} " in text
        assert not [flag for option in command.params for flag in option.opts if flag[0] == "-" and flag not in text]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
