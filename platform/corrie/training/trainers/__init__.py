"""Loaders in other libraries' training loops."""
