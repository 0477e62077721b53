"""Reads byte ranges from memory, the cache tiers or the store, and verifies their checksums."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from corrie.errors import CorruptDataError
from corrie.storage.cache import Tier
from corrie.training.fetch.cache import CacheWriter
from corrie.training.fetch.ranges import RangeReader
from corrie.training.telemetry.cores import CpuLoad
from corrie.training.telemetry.stats import Meter

Check = Callable[[memoryview], str | None]
"""Names what is damaged in a range, if anything is."""

_FETCHES = 3


class CachedReader:
    """A read-through cache in front of a `RangeReader`, for one epoch."""

    def __init__(
        self,
        ranges: RangeReader,
        tiers: Sequence[Tier],
        preloaded: Mapping[str, tuple[int, memoryview]],
        meter: Meter,
    ) -> None:
        self._ranges = ranges
        self.cache_writer = CacheWriter(partial(_would_slow, meter, CpuLoad()))
        self._tiers = tiers
        self._preloaded = preloaded
        self._meter = meter

    def cached(self, key: str, start: int, end: int) -> list[int]:
        """The ends of the parts in which this node holds a range, to be read without a copy."""
        if key in self._preloaded:
            return [end]
        return next(filter(None, (tier.ends(key, start, end) for tier in self._tiers)), [])

    def read(self, key: str, start: int, end: int, check: Check | None = None) -> memoryview:
        if key in self._preloaded:
            first, whole = self._preloaded[key]
            self._meter.hit("memory", end - start)
            return whole[start - first : end - first]
        for level, tier in enumerate(self._tiers):
            content = tier.get(key, start, end, verify=check is None)
            if content is None:
                continue
            if check and check(content):
                self._meter.count("bad_checksums")
                tier.discard(key, start, end)
                continue
            self._meter.hit(tier.name, end - start)
            self._keep(self._tiers[:level], key, start, content)
            return content
        for _ in range(_FETCHES):
            content, endpoint = self._ranges.read(key, start, end)
            if not (damaged := check and check(content)):
                self._keep(self._tiers, key, start, content)
                return content
            self._meter.count("bad_checksums")
            self._ranges.bench(endpoint)
        raise CorruptDataError(
            f"The sample {damaged} in {key} does not match its checksum, in {_FETCHES} reads. "
            "Pack the dataset again with --rewrite, or restore that object."
        )

    def _keep(self, tiers: Sequence[Tier], key: str, start: int, content: memoryview) -> None:
        if tiers:
            self.cache_writer.offer(tiers, key, start, content)


def _would_slow(meter: Meter, load: CpuLoad) -> bool:
    """Whether writing the cache now takes cores that reads need, with no hits to pay for that."""
    return meter.has_just_stalled and not meter.has_hit_cache and load.is_full()
