"""TIMIT's 61 labels, and Lee and Hon's folding of them to 48 for training and 39 for scoring."""

from collections.abc import Iterable

PAUSE_LABELS = ("h#", "sil", "SIL", "<sil>", "<SIL>", "pau", "sp")
TIMIT_61 = frozenset(
    "aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv ih ix iy jh k kcl "
    "l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh".split()
)


def _merging(**groups: str) -> dict[str, str]:
    return {member: label for label, members in groups.items() for member in members.split()}


_TO_48 = _merging(
    ax="ax-h", er="axr", m="em", ng="eng", hh="hv", n="nx", uw="ux", vcl="bcl dcl gcl", cl="pcl tcl kcl", sil="h# pau"
)
_TO_39 = _merging(aa="ao", ah="ax", l="el", n="en", ih="ix", sh="zh", sil="cl vcl epi")
# For alignment, rare labels share the model of a common one, and none is dropped.
_TO_50 = _merging(ax="ax-h", er="axr", m="em", ng="eng", hh="hv", n="en nx", uw="ux", sh="zh", l="el") | {"pau": "h#"}
CLOSURES = {stop: f"{stop}cl" for stop in "bdgptk"} | {"ch": "tcl", "jh": "dcl"}
TIMIT_LABELS = TIMIT_61 | set(_TO_48.values())


def fold_timit(phones: Iterable[str], size: int) -> list[str]:
    """Map labels to the set of 61, 50, 48 or 39. The last two lack the glottal stop `q`."""
    if size not in (61, 50, 48, 39):
        raise ValueError(f"TIMIT's phone sets have 61, 50, 48 or 39 labels, not {size}.")
    if size == 50:
        return [_TO_50.get(phone, phone) for phone in map(str.lower, phones)]
    if size == 61:
        return list(phones)
    folded = [_TO_48.get(phone, phone) for phone in map(str.lower, phones) if phone != "q"]
    return folded if size == 48 else [_TO_39.get(phone, phone) for phone in folded]


def is_sonorant(phone: str) -> bool:
    """For ARPAbet, TIMIT's labels and the IPA. Pauses are not."""
    phone = phone.lower()
    return phone == "dx" or not (phone in ("", "jh", "epi") or phone[0] in "<bcdfghkpqstvxzçðħɓɕɖɗɟɡɢɣɦɬɸʁʂʃʈʐʑʒʔʝβθχ")
