"""What the encoders from Hugging Face share: fetching, rebuilding from plain data, and the choice of layers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asrkit.files import some
from asrkit.frames import zero_padding


def library() -> Any:
    try:
        import transformers
    except ModuleNotFoundError:
        raise ImportError(
            'Hugging Face models need an extra. In the asrkit folder: pip install ".[pretrained]"'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def fetching(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        raise OSError(
            f"{name}: no such checkpoint, and no Hugging Face model could be had by that name ({cause})"
        ) from None


def fetch_config(name: str) -> dict[str, Any]:
    with fetching(name):
        config = library().PretrainedConfig.get_config_dict(name)[0]
        if not config:
            raise ValueError("it has no config.json")
    return config


class Pretrained(nn.Module):
    """A transformers network, `net`, as an encoder over `frontend=waveform`.

    Args:
        pretrained: a Hugging Face id or folder to take the sizes and weights from.
        config: the sizes instead, as a checkpoint stores them. The weights are then unset until they are loaded.
        layer: the transformer layer whose output is used, from 1; the later ones are left out. By default the last.
            `mix` learns a weighted mean of all of them.
        dropout: in place of the model's own.
    """

    kinds: ClassVar[dict[str, str]]  # The model types that may be built, and the prefixes of their classes.
    depth_key: ClassVar[str]
    subsampling: int

    def __init__(
        self,
        input_dim: int = 1,
        pretrained: str | None = None,
        config: Mapping[str, Any] | None = None,
        layer: int | str | None = None,
        dropout: float | None = None,
    ) -> None:
        super().__init__()
        if input_dim != 1 or not (config or pretrained):
            raise ValueError(f"{type(self).__name__} needs frontend=waveform and encoder.pretrained=NAME.")
        sizes = self.settings(config or fetch_config(str(pretrained)))
        if isinstance(layer, int) and 1 <= layer <= sizes[self.depth_key]:
            sizes[self.depth_key] = layer
        elif layer not in (None, "mix"):
            raise ValueError(f"encoder.layer must be mix or from 1 to {sizes[self.depth_key]}, not {layer!r}.")
        sizes |= {key: dropout for key in sizes if key.endswith("dropout") and dropout is not None}
        self.stored = {"config": sizes, "pretrained": None}  # With this in its config, a model loads offline.
        prefix = self.kinds[sizes["model_type"]]
        options = {key: value for key, value in sizes.items() if key != "model_type"}
        self.config = getattr(library(), f"{prefix}Config")(**options)
        with torch.device("meta"):  # Drawing weights that are about to be replaced would take seconds.
            net = self.part(getattr(library(), f"{prefix}Model")(self.config))
        self.net = net.to_empty(device="cpu")
        self.output_dim: int = self.config.hidden_size
        self.mix = nn.Parameter(torch.zeros(sizes[self.depth_key])) if layer == "mix" else None
        if not config:
            self.fetch(str(pretrained), "Model")

    @classmethod
    def settings(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """Only the keys that describe this architecture. Others can tell transformers to fetch and run code."""
        if (kind := config.get("model_type")) not in cls.kinds:
            raise ValueError(f"{cls.__name__} takes the model types {some(cls.kinds)}, not {kind!r}.")
        library_class = getattr(library(), f"{cls.kinds[kind]}Config")
        own, general = library_class().to_dict(), library().PretrainedConfig().to_dict()
        sizes = {key: config.get(key, value) for key, value in own.items() if key not in general and key[0] != "_"}
        # These draw from generators that a resumed run cannot restore. asrkit's own masks take their place.
        return sizes | {key: 0.0 for key in sizes if key.endswith(("layerdrop", "_prob"))} | {"model_type": kind}

    def fetch(self, name: str, suffix: str) -> Any:
        """Take the weights of a hub model, which is returned whole."""
        with fetching(name):
            cls = getattr(library(), self.kinds[self.config.model_type] + suffix)
            model, report = cls.from_pretrained(name, config=self.config, dtype=torch.float32, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"{name}: its file lacks the weights {some(sorted(report['missing_keys']))}.")
        self.net.load_state_dict(self.part(model.base_model).state_dict(), assign=True)
        return model

    def part(self, model: Any) -> Any:
        """What is kept of a transformers model."""
        return model

    def hidden(self, waves: Tensor, lengths: Tensor) -> tuple[list[Tensor], Tensor]:
        """From (B, samples) with zeros in the padding, the last layer's (B, T, D) output or for a mix every layer's."""
        raise NotImplementedError

    def states(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, layers, D): all that depends on `net`, and so can be kept while that is frozen."""
        layers, lengths = self.hidden(zero_padding(x[..., 0], lengths), lengths.to(x.device))
        return zero_padding(torch.stack(layers, 2), lengths), lengths

    def combine(self, states: Tensor) -> Tensor:
        if self.mix is None:
            return states[:, :, 0]
        return self.mix.softmax(0).to(states.dtype) @ F.layer_norm(states, states.shape[-1:])

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states, lengths = self.states(x, lengths)
        return self.combine(states), lengths
