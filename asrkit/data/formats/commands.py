"""The file behind a command such as `sph2pipe -f wav a.sph |`. The command is never run."""

import re
import shlex
from typing import Any

_FILE = r"(?P<audio>[^-\0][^\0]*)"
_OUTPUT = r"(?:\0-t\0wav|\0-r\0(?P<rate>\d{1,6}k?)|\0-b\0?(?:16|24|32)|\0-c\0?1|\0-e\0signed(?:-integer)?|\0-L)*"
# Arguments are joined by NUL. These forms only decode, pick or mix channels, and change the rate.
_FORMS = {
    "cat": _FILE,
    "flac": rf"(?:(?:-[cdsf]+|--stdout|--decode|--silent|--totally-silent)\0)+{_FILE}(?:\0-[cdsf]+)*",
    "sph2pipe": rf"(?:-f\0(?:wav|rif)\0|-p\0|-c\0(?P<channel>[12])\0)*{_FILE}",
    "sox": rf"(?:-[qD]\0|-t\0(?:wav|flac|sph|nist|mp3|ogg)\0)*{_FILE}{_OUTPUT}\0-"
    r"(?:\0remix\0(?P<channel>[1-9])|\0remix\0-|\0channels\x001|\0rate\0(?P<later>\d{1,6}k?))*",
}


def command_source(command: str) -> dict[str, Any]:
    """The `audio`, `channel` and `command_rate` that give the same sound."""
    command = command.strip().removesuffix("|")
    try:
        program, *arguments = [""] if re.search(r"[|;&$`<>*?]", command) else shlex.split(command)
    except ValueError:
        program, arguments = "", []
    if not (form := _FORMS.get(program.rpartition("/")[2])) or not (match := re.fullmatch(form, "\0".join(arguments))):
        raise ValueError(
            f"asrkit runs no commands, and `{' '.join(command.split())[:80]}` does more than decode one file. "
            "Write its audio to a file, and name that"
        )
    found = match.groupdict()
    rate, channel = found.get("later") or found.get("rate"), found.get("channel")
    return {
        "audio": found["audio"],
        "channel": channel and int(channel) - 1,
        "command_rate": rate and int(rate.replace("k", "000")),
    }
