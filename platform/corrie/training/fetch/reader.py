"""Reads byte ranges from memory, the cache tiers or the store, and verifies their checksums."""

from collections.abc import Mapping, Sequence
from functools import partial

from corrie.errors import CorruptDataError
from corrie.storage.cache import Tier
from corrie.training.fetch.cache import CacheWriter
from corrie.training.fetch.checksums import Checksums
from corrie.training.fetch.ranges import RangeReader
from corrie.training.telemetry.cores import CpuLoad
from corrie.training.telemetry.stats import Meter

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

    def read(self, key: str, start: int, end: int, check: Checksums | None = None) -> memoryview:
        if key in self._preloaded:
            first, whole = self._preloaded[key]
            self._meter.hit("memory", end - start)
            return whole[start - first : end - first]
        is_intact = partial(self._is_intact, check) if check else None
        for level, tier in enumerate(self._tiers):
            if (content := tier.get(key, start, end, is_intact)) is not None:
                self._meter.hit(tier.name, end - start)
                self._keep(self._tiers[:level], key, start, content, check)
                return content
        for _ in range(_FETCHES):
            content, endpoint = self._ranges.read(key, start, end)
            if not (damaged := check and check.first_damaged(content)):
                self._keep(self._tiers, key, start, content, check)
                return content
            self._meter.count("bad_checksums")
            self._ranges.bench(endpoint)
        raise CorruptDataError(
            f"The sample {damaged} in {key} does not match its checksum, in {_FETCHES} reads. "
            "Pack the dataset again with --rewrite, or restore that object."
        )

    def _is_intact(self, check: Checksums, content: memoryview) -> bool:
        if is_damaged := check.first_damaged(content) is not None:
            self._meter.count("bad_checksums")
        return not is_damaged

    def _keep(
        self,
        tiers: Sequence[Tier],
        key: str,
        start: int,
        content: memoryview,
        check: Checksums | None,
    ) -> None:
        if tiers:
            is_checked = bool(check and check.cover_every_byte)
            self.cache_writer.offer(tiers, key, start, content, is_checked)


def _would_slow(meter: Meter, load: CpuLoad) -> bool:
    """Whether writing the cache now takes cores that reads need, with no hits to pay for that."""
    return meter.has_just_stalled and not meter.has_hit_cache and load.is_full()
