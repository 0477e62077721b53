"""Cited answers from a corpus, or the choice to decline."""

from corrie.corpus.answers.answer import Answer, Citation, footnotes
from corrie.corpus.answers.answerer import ask, stream, whole
from corrie.corpus.answers.question import Question, Turn

__all__ = ["Answer", "Citation", "Question", "Turn", "ask", "footnotes", "stream", "whole"]
