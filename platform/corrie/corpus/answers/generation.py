"""Answers written by a language model, with their citations checked against what it was given."""

import dataclasses
from collections.abc import Iterator

from corrie.corpus.answers.answer import Answer, cite
from corrie.corpus.answers.endpoint import Endpoint, EndpointError
from corrie.corpus.answers.markers import NO_ANSWER, MarkerCheck
from corrie.corpus.answers.prompt import Prompt
from corrie.settings import Settings


def generate(settings: Settings, prompt: Prompt, declined: Answer) -> Iterator[str | Answer]:
    """The reply's pieces, then the whole. Raises EndpointError only before the first piece."""
    if not prompt.passages:
        raise EndpointError("no passage fits its window; check CORRIE_LLM_WINDOW")
    endpoint = Endpoint(settings.llm_url, settings.llm_api_key)
    model = settings.llm_model or endpoint.only_model()
    check, warnings = MarkerCheck(len(prompt.passages)), []
    try:
        for piece in endpoint.complete(model, prompt):
            if text := check.feed(piece):
                yield text
            if check.declined:
                break
    except EndpointError as error:
        if not check.text:
            raise
        warnings.append(f"This answer is incomplete. The language model stopped: {error}.")
    if text := check.feed("", last=True):
        yield text
    if check.declined:
        yield declined.answer
        yield dataclasses.replace(declined, generator=model)
        return
    if not check.text:
        raise EndpointError("its reply was empty")
    if check.dropped:
        numbers = ", ".join(map(str, sorted(check.dropped)))
        warnings.append(f"Citations that point at no supplied passage were removed: {numbers}.")
    if not check.cited:
        warnings.append("This answer cites no passage, so the documents may not support it.")
    citations = tuple(
        cite(number, hit, 0, len(hit.text))
        for number, hit in enumerate(prompt.passages, 1)
        if number in check.cited
    )
    # Some models explain themselves first, and decline at the end.
    answered = bool(citations) or NO_ANSWER not in check.text
    yield Answer(check.text, answered, citations, declined.commit, None, model, tuple(warnings))
