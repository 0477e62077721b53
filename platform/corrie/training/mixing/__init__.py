"""Draws from several datasets by weight."""
