"""Where long work runs: in the caller's thread, on threads, or on a Ray cluster."""

from corrie.executors.cluster import Cluster
from corrie.executors.local import Executor, Threads

__all__ = ["Cluster", "Executor", "Threads"]
