"""Datasets of tokens: tokenising text, and reading it as rows of one length."""
