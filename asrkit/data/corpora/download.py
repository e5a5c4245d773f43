"""Fetching the open corpora from their publishers."""

import logging
import shutil
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    """An archive whose folder `inside` becomes the destination.

    Attributes:
        checksum: as `algorithm:digest`, where the publisher fixes the bytes.
        recordings: how many audio files it holds, where the publisher does not.
    """

    url: str
    inside: str
    checksum: str | None = None
    recordings: int | None = None


def _github(repository: str, commit: str, recordings: int) -> Archive:
    url = f"https://github.com/{repository}/archive/{commit}.zip"
    return Archive(url, f"{repository.partition('/')[2]}-{commit}", recordings=recordings)


def _openslr(resource: int, part: str, md5: str) -> Archive:
    return Archive(f"https://www.openslr.org/resources/{resource}/{part}.tar.gz", f"LibriSpeech/{part}", f"md5:{md5}")


ARCHIVES = {
    "an4": _github("cmusphinx/an4", "b567d132f43304e70a2b2eca6077f22255311812", 1078),
    "fsdd": _github("Jakobovski/free-spoken-digit-dataset", "26eb9aaf76e81b692f806f9140c2d2777410d7a1", 3000),
    "timit_sample": Archive(
        "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/timit.zip",
        "timit",
        "sha256:666c6650fb054001e2e1d9aa9b1889fc46629a0081ced7049686c2a598326668",
    ),
    "train-clean-5": _openslr(31, "train-clean-5", "5df7d4e78065366204ca6845bb08f490"),
    "dev-clean-2": _openslr(31, "dev-clean-2", "6d7ab67ac6a1d2c993d050e16d61080d"),
}


def download(archive: Archive, destination: Path) -> None:
    """Fetch and unpack beside the destination, and move the result in only when it is whole."""
    import pooch

    log.info(f"Downloading {archive.url} to {destination}")
    pooch.get_logger().setLevel(logging.WARNING)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=destination.parent) as scratch:
        try:
            packed = pooch.retrieve(archive.url, archive.checksum, Path(archive.url).name, scratch, progressbar=True)
            shutil.unpack_archive(packed, scratch, **({} if packed.endswith(".zip") else {"filter": "data"}))  # type: ignore[arg-type]
        except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            cause = "no connection" if "ConnectionError" in type(error).__name__ else str(error).rstrip(".")
            raise OSError(f"Could not get {archive.url} ({cause}). Unpack it yourself into {destination}.") from None
        folder = Path(scratch, archive.inside)
        found = sum(path.suffix in (".wav", ".sph", ".flac") for path in folder.rglob("*"))
        if found < (archive.recordings or 1):
            raise OSError(f"{archive.url} holds {found} recordings, fewer than expected. Nothing was kept.")
        folder.replace(destination)
