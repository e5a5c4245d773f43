"""The search that some settings describe. Each is imported on demand, so that best path does not wait for Numba."""

import logging
from typing import TYPE_CHECKING

from asrkit.decoding.greedy import GreedySearch
from asrkit.decoding.search import OPTIONS, Search, Settings, check_name, kind_of
from asrkit.files import some
from asrkit.heads import HMM, Templates
from asrkit.model import Model
from asrkit.text.language import Language
from asrkit.text.lexicon import Lexicon

if TYPE_CHECKING:
    from asrkit.text.ngram import NgramLM

log = logging.getLogger(__name__)

LONGEST_LIST = 1000
LARGEST_VOCABULARY = 10_000  # For the searches that give each word a model of its own.


def build_search(settings: Settings, language: Language, model: Model, nbest: int = 1) -> Search:
    check_name(settings.name, kind_of(model.head))
    tokens, phones, lm = language.tokenizer.tokens, language.tokenizer.kind == "phone", language.lm
    if not 1 <= nbest <= LONGEST_LIST:
        raise ValueError(f"An N-best list may have from 1 to {LONGEST_LIST:,} entries, not {nbest:,}.")
    if nbest > 1 and "nbest" not in OPTIONS[settings.name]:
        raise ValueError(f"The {settings.name} search gives one hypothesis. Choose another with using(nbest={nbest}).")
    if settings.name == "greedy":
        return GreedySearch(tokens, phones)
    if settings.name == "prefix":
        from asrkit.decoding.prefix import PrefixSearch

        return PrefixSearch(tokens, phones=phones)
    if settings.name == "beam":
        from asrkit.decoding.beam import BeamSearch

        lexicon = language.lexicon if settings.closed else None
        words = lm.vocabulary if lm and settings.closed and lexicon is None else lexicon
        beam = max(settings.beam, 2 * nbest) if nbest > 1 else settings.beam
        return BeamSearch(tokens, beam, lm, words, settings.lm_weight, settings.bonus, nbest, phones=phones)
    if not (0 <= settings.lm_weight <= 100 and abs(settings.bonus or 0) <= 1000 and settings.beam >= 0):
        raise ValueError("The weight must be from 0 to 100, the bonus within ±1000, and the beam not below 0.")
    return (_viterbi if settings.name == "viterbi" else _by_words)(settings, language, model, nbest)


def _vocabulary(settings: Settings, language: Language) -> "tuple[Lexicon, NgramLM]":
    """The words that may come out, in the model's tokens, and a language model over them."""
    from asrkit.decoding import vocabulary
    from asrkit.decoding.constraints import grammar_lexicon
    from asrkit.text.ngram import NgramLM

    tokenizer, lm, grammar = language.tokenizer, language.lm, language.grammar
    if tokenizer.kind == "phone":
        lexicon = language.lexicon if settings.closed else vocabulary.phone_lexicon(tokenizer.tokens)
        lexicon, hint = lexicon or Lexicon([]), "Give its pronunciation with --lexicon."
    else:
        lm = None if lm and vocabulary.is_over_tokens(lm, tokenizer.tokens) else lm
        words = (
            grammar.words
            if grammar
            else (language.lexicon if settings.closed or not lm else None) or (lm and lm.vocabulary)
        )
        if not words:
            raise ValueError(f"The {settings.name} search needs the words to choose from. Give --lexicon or --grammar.")
        spell, hint = vocabulary.case_of(tokenizer.tokens[1:]), "Its tokens cannot spell it."
        spelled = (
            (word, tokenizer.split(spell(word)), 1.0) for word in map(language.normalizer, words) if " " not in word
        )
        lexicon = Lexicon(entry for entry in spelled if entry[1] and tokenizer.ids.keys() >= set(entry[1]))
        if not grammar and (lost := [word for word in words if language.normalizer(word) not in lexicon]):
            log.info(f"The model's tokens cannot spell {len(lost)} of the words: {some(lost)}")
    if grammar:
        lexicon = grammar_lexicon(grammar, lexicon, hint)
        return grammar_lexicon(
            grammar, lexicon.in_phones(tokenizer.ids), "It lacks one of its phones."
        ), NgramLM.uniform(lexicon)
    lm = lm or NgramLM.uniform(lexicon)
    return vocabulary.recognisable(tokenizer.tokens, lm, lexicon)[0].in_phones(tokenizer.ids), lm


def _viterbi(settings: Settings, language: Language, model: Model, nbest: int) -> Search:
    from asrkit.decoding.constraints import WordScores
    from asrkit.decoding.viterbi import ViterbiSearch

    (lexicon, lm), automaton, rescoring = _vocabulary(settings, language), language.grammar, language.rescoring
    if settings.num_words:  # Counting would multiply the n-gram's states, so the n-gram ranks what the unigrams find.
        rescoring = rescoring or (lm if not automaton and lm.order > 1 else None)
        automaton = (automaton or WordScores(lm, list(lexicon)).unigrams()).counted(*settings.num_words)
    hmms = language.tokenizer.tokens, model.head.table, model.head.stay.cpu().numpy(), model.clock, model.head.scale
    weights = settings.lm_weight, settings.bonus or 0.0, settings.beam, nbest
    return ViterbiSearch(*hmms, lm, lexicon if settings.closed else None, *weights, automaton, rescoring)


def _by_words(settings: Settings, language: Language, model: Model, nbest: int) -> Search:
    from asrkit.decoding import connected, vocabulary, words
    from asrkit.decoding.astar import AStar
    from asrkit.decoding.constraints import WordScores

    (lexicon, lm), tokens, ids, head = (
        _vocabulary(settings, language),
        language.tokenizer.tokens,
        language.tokenizer.ids,
        model.head,
    )
    if len(lexicon) > LARGEST_VOCABULARY:
        raise ValueError(
            f"The {settings.name} search takes at most {LARGEST_VOCABULARY:,} words, not {len(lexicon):,}. "
            "Use a smaller lexicon, or the viterbi or beam search."
        )
    sayings = {word: [([ids[token] for token in said], p) for said, p in lexicon[word].items()] for word in lexicon}
    if isinstance(head, HMM):
        pauses = vocabulary.has_pauses(tokens, lexicon if settings.closed else None)
        models = words.hmm_words(head, tokens, sayings, pauses, model.clock)
    elif isinstance(head, Templates):
        models = words.template_words(head, tokens, sayings, model.clock)
    else:
        models = words.ctc_words(tokens, sayings, model.clock)
    scores, options = WordScores(lm, list(lexicon)), (settings.num_words, settings.lm_weight, settings.bonus or 0.0)
    if settings.name == "astar":
        bound = language.grammar or scores.bound()
        return AStar(models, bound, *options, settings.beam, nbest, lm=None if language.grammar else scores)
    if lm.order > 1:
        log.info(f"The {settings.name} search uses only the unigrams of {lm.name}.")
    search = {"one_pass": connected.OnePass, "two_level": connected.TwoLevel, "level_building": connected.LevelBuilding}
    width = settings.beam * max(settings.lm_weight, getattr(head, "scale", 1.0))
    return search[settings.name](models, language.grammar or scores.unigrams(), *options, width, nbest)
