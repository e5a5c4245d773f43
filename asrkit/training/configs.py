"""The Hydra entry point: where configs are found, and what a mistyped one gets."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from asrkit.files import suggest
from asrkit.settings import flattened
from asrkit.training.folder import new_folder

_PACKAGE = Path(__file__).resolve().parents[1]
BUILT_IN = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# These take any argument of a class, so their keys need no `+`. The class checks them.
_OPEN = re.compile(r"(trainer|frontend|encoder|head|optimizer)\.[\w.]+=")


_NORMALIZED_WAVEFORM = {"asrkit.encoders.Wav2Vec2": True, "asrkit.encoders.Whisper": False}


class UserConfigs(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if Path("configs").is_dir() and not (Path("configs") / "train.yaml").exists():
            search_path.prepend("user", f"file://{Path('configs').resolve()}")
        elif Path("configs").is_dir():  # Another project's train.yaml must not stand in for asrkit's.
            search_path.append("user", f"file://{Path('configs').resolve()}")


def compose(overrides: list[str]) -> dict[str, Any]:
    """The config that these command-line overrides give, as plain data."""
    overrides = [_prepared(override) for override in overrides]
    config, typed = _composed(overrides), [override.lstrip("+").partition("=")[0] for override in overrides]

    def with_preset(preset: str) -> dict[str, Any]:
        preset = "probe" if preset == "pretrained" and "aligner" in (config["stages"] or ()) else preset
        return _composed([f"preset={preset}"] * ("preset" not in typed) + overrides)

    if config["init_from"]:
        from asrkit.training.transfer import settled

        return settled(config, typed, with_preset)
    if (encoder := (config.get("encoder") or {}).get("_target_")) in _NORMALIZED_WAVEFORM:
        overrides = ["frontend=waveform"] * ("frontend" not in typed) + overrides
        overrides = [f"++frontend.normalize={_NORMALIZED_WAVEFORM[encoder]}", *overrides]
        return with_preset("probe")
    return config


def _composed(overrides: list[str]) -> dict[str, Any]:
    Plugins.instance().register(UserConfigs)
    inside_sweep = GlobalHydra.instance().is_initialized()
    with nullcontext() if inside_sweep else hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
        try:
            config: Any = OmegaConf.to_container(hydra.compose("train", overrides), resolve=True, throw_on_missing=True)
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise ValueError(_explain(error, overrides)) from None
    return config


def launch(job: Callable[[dict[str, Any]], None], arguments: list[str]) -> None:
    """Call `job` with each config that the arguments give. Hydra's own flags work as usual."""
    arguments = [_prepared(argument) for argument in arguments]
    overrides = [argument for argument in arguments if "=" in argument and not argument.startswith("-")]
    Plugins.instance().register(UserConfigs)
    flags = [argument for argument in arguments if argument not in overrides]
    if not flags:
        return job(compose(overrides))
    if not flags[0].startswith("-"):
        raise ValueError(f"{flags[0]!r} is no setting. Write key=value without spaces, as in experiment=ctc_bilstm.")
    if {*flags} <= {"-m", "--multirun"}:
        configs = [compose(choice) for choice in _choices(overrides)]  # Find a mistake now, and not hours later.
        arguments = ["-m", *overrides] + ([] if configs[0]["run_dir"] else [f"run_dir={new_folder('sweep')}"])

    @hydra.main(str(BUILT_IN), "train", version_base="1.3")
    def main(_: DictConfig) -> None:
        state = HydraConfig.get()
        config = compose(list(state.overrides.task))
        if state.mode == RunMode.MULTIRUN:
            config["run_dir"] = str(Path(state.sweep.dir, state.sweep.subdir))
        job(config)

    sys.argv[1:] = arguments
    main()


def _prepared(argument: str) -> str:
    """Add `++` to open keys, and quote a path that Hydra's grammar would refuse, such as one with `é` or `(`."""
    key, _, value = argument.partition("=")
    if (
        value
        and not re.search(r"""[,'"\[{$]|^(range|choice|glob)\(""", value)
        and re.search(r"[^\w\-./:+ ]", value, re.ASCII)
    ):
        argument = f"{key}='{value}'"
    return f"++{argument}" if _OPEN.match(argument) else argument


def _choices(overrides: list[str]) -> Iterator[list[str]]:
    """Lists of single-valued overrides that between them hold every value of a sweep."""
    try:
        parsed = OverridesParser.create().parse_overrides(overrides)
    except HydraException as error:
        raise ValueError(_explain(error, overrides)) from None
    options = [
        [f"{o.get_key_element()}={value}" for value in o.sweep_string_iterator()] if o.is_choice_sweep() else [text]
        for o, text in zip(parsed, overrides)
        if (o.is_choice_sweep() or not o.is_sweep_override()) and not o.key_or_group.startswith("hydra")
    ]
    for index in range(max(map(len, options), default=1)):
        yield [values[index % len(values)] for values in options]


def _explain(error: Exception, overrides: list[str]) -> str:
    message = " ".join(str(error).split())
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"There is no {group} {name!r}. {suggest(name, error.options or ())}"
    if mistyped := re.match(r"Could not override '([^']+)'", message):
        groups = [folder.name for folder in BUILT_IN.iterdir() if folder.is_dir()]
        config = hydra.compose("train", [override for override in overrides if override.partition("=")[0] in groups])
        known = {*groups, *dict(flattened(OmegaConf.to_container(config)))}  # type: ignore[arg-type]
        return f"There is no config key {mistyped[1]!r}. {suggest(mistyped[1], known)}"
    if "Ambiguous value" in message:
        return f"{message.partition(' 1. To')[0]}. Add -m to sweep over the values, or write a list as [a,b]."
    return message


def import_components(config: Mapping[str, Any]) -> None:
    """Import the modules that the user's own config names, which registers their classes."""
    for role in ("frontend", "encoder", "head"):
        module = (config.get(role) or {}).get("_target_", "").rpartition(".")[0]
        if module and module.partition(".")[0] != "asrkit":
            importlib.import_module(module)
