"""Which recipe a corpus gets: what the caller asks for, else what suits its language."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from corrie.connection import Connection
from corrie.corpus import models
from corrie.corpus.recipe import Recipe
from corrie.errors import InvalidInputError
from corrie_pipelines.documents.extraction.encoding import language

_MOSTLY = 0.75
_ENGLISH = re.compile(r"\b(the|and|of|with|that|are|this|from|you|must|which|it)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Wishes:
    """The parts of a recipe that a caller named."""

    model: str | None = None
    language: str | None = None
    chunk_tokens: int | None = None
    overlap_tokens: int | None = None

    def __post_init__(self) -> None:
        if self.language is not None and not re.fullmatch("[a-z]{2}", self.language):
            raise InvalidInputError(f"{self.language!r} is no language code. Write en, fr, de, ...")


def survey(texts: Iterable[str]) -> tuple[str, bool]:
    """The main language of some texts, and whether an English model will do for them."""
    weights: Counter[str] = Counter()
    for text in texts:
        sample = text[max(len(text) // 2 - 1000, 0) :][:2000]
        weights[_language(sample)] += len(sample)
    main = max(sorted(weights), key=weights.__getitem__, default="en")
    return main, weights["en"] >= _MOSTLY * weights.total()


def _language(text: str) -> str:
    # Statistics say little about a few words, or about tables of names and numbers.
    words = len(re.findall(r"\b[a-z]+\b", text))
    if text.isascii() and (words < 20 or len(_ENGLISH.findall(text)) > 0.05 * words):
        return "en"
    found = language(text) or ""
    return found if len(found) == 2 else "en"


def first(wishes: Wishes, texts: Iterable[str], connection: Connection) -> tuple[Recipe, str]:
    """The recipe of a new corpus, and a sentence that tells of it."""
    code, is_english = (
        (wishes.language, wishes.language == "en") if wishes.language else survey(texts)
    )
    name = "english" if is_english else "multilingual"
    preset = models.PRESETS[name]
    base = Recipe(preset.embedder, preset.reranker, code)
    recipe = _fit(base, replace(wishes, model=wishes.model or name), connection)
    if wishes.model:
        return recipe, f"The new corpus uses the model {wishes.model}, for the language '{code}'."
    found = f"in '{code}'" if is_english or code != "en" else "in several languages"
    return recipe, f"The documents are {found}, so the new corpus uses the {name} preset."


def amend(recipe: Recipe, wishes: Wishes, connection: Connection) -> Recipe:
    """`recipe` with the parts that the caller named; unchanged if they name what it has."""
    if wishes.model and models.pin(wishes.model, connection) == recipe.embedder:
        wishes = replace(wishes, model=None)
    return recipe if wishes == Wishes() else _fit(recipe, wishes, connection)


def _fit(recipe: Recipe, wishes: Wishes, connection: Connection) -> Recipe:
    embedder = models.pin(wishes.model, connection) if wishes.model else recipe.embedder
    rerankers = {preset.embedder: preset.reranker for preset in models.PRESETS.values()}
    window = models.load_embedder(
        embedder, connection.settings.model_dir, connection.storage.root
    ).window
    tokens = wishes.chunk_tokens
    if tokens is None:
        tokens = min(Recipe.chunk_tokens, window) if wishes.model else recipe.chunk_tokens
    if tokens > window:
        raise InvalidInputError(f"The model reads {window} tokens: chunks of {tokens} do not fit.")
    overlap = recipe.overlap_tokens if wishes.overlap_tokens is None else wishes.overlap_tokens
    reranker = rerankers.get(embedder, recipe.reranker)
    return Recipe(embedder, reranker, wishes.language or recipe.language, tokens, overlap)
