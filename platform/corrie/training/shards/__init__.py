"""The stored format of a dataset: a manifest, a sorted map of its samples, and their shards."""
