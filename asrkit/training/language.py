"""Choosing a new model's text side from its config and corpus."""

from asrkit.records import Utterance
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon
from asrkit.text.normalize import TextNormalizer, is_unspaced
from asrkit.text.tokenizers import Tokenizer
from asrkit.training.run import Run


def token_kind(run: Run) -> str:
    """`auto` means phones for TIMIT and for a corpus without words, and characters elsewhere."""
    if (kind := run.config["tokenizer"]["kind"]) != "auto":
        return kind
    only_phones = not any(u.text.strip() for u in run.corpus.train) and any(u.phones for u in run.corpus.train)
    return "phone" if run.corpus.timit_labels or only_phones else "char"


def new_language(run: Run) -> tuple[Language, list[Utterance]]:
    """The text side, and the training utterances whose transcripts it can use."""
    config, train, kind = run.config, run.corpus.train, token_kind(run)
    language = Language(Tokenizer(kind if kind == "phone" else "char", []), TextNormalizer(**config["text"]))
    unspaced = is_unspaced(" ".join(u.text for u in train[:1000]))
    language.metric = config["metric"] or ("cer" if unspaced else "wer")
    if kind == "phone" and run.corpus.timit_labels:
        language.timit_set = config["data"]["timit_set"]
    source = config["lexicon"]
    if not source and kind == "phone":
        source = run.corpus.lexicon or (None if all(u.phones for u in train) else "cmudict")
    if source:
        language.lexicon = Lexicon.of(source).normalized(language.normalizer)

    def check(utterance: Utterance) -> None:
        if not language.target(utterance):
            raise ValueError("the transcript is empty")

    train = run.usable(train, check)
    options = {key: value for key, value in config["tokenizer"].items() if key != "kind"}
    language.tokenizer = Tokenizer.train(kind, [language.target(u) for u in train], **options)
    return language, train
