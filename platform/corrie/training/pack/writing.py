"""Writes a pack's samples into shards, several shards at once: on threads, or on Ray."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO

from xxhash import xxh3_64_intdigest

from corrie.executors import Cluster, Executor, Threads
from corrie.settings import Settings
from corrie.sortedmap import Row
from corrie.storage.store import Store
from corrie.training.pack.contents import Content, InlineBytes, Place, Spooled
from corrie.training.pack.planning import Planned
from corrie.training.shards import tar
from corrie.training.shards.manifest import Shard

_SHARDS_AT_ONCE = 4
_READERS_PER_SHARD = 8
_SAMPLES_PER_READ = 8
# The samples of each shard at work are held in memory, however small they are.
_MOST_SAMPLES = 2**15
_SAMPLES_AT_ONCE = 2**15
_TAR_HEADERS = 1024

Written = tuple[Shard, list[tuple[Row | None, Row]]]
"""A shard, and the row of each sample that was read for it, before and after."""

_Readable = tuple[Planned, dict[str, Content]]


@dataclass(frozen=True)
class ShardOptions:
    shard_bytes: int
    plain: bool
    rewrite: bool


@dataclass(frozen=True)
class _Part:
    """What goes into one shard."""

    key: str
    samples: list[_Readable]

    def portable(self, settings: Settings) -> "_Part":
        sent = [
            (
                planned._replace(fields={}),
                {name: c.portable(settings) for name, c in fields.items()},
            )
            for planned, fields in self.samples
        ]
        return replace(self, samples=sent)

    def task_bytes(self) -> int:
        contents = (content for _, fields in self.samples for content in fields.values())
        return sum(c.size if isinstance(c, InlineBytes) else 1024 for c in contents)

    def weight(self) -> int:
        """Its share of the 1 GiB that an executor takes ahead."""
        return len(self.samples) * (2**30 // _SAMPLES_AT_ONCE)


def write_shards(
    store: Store,
    todo: Iterable[Planned],
    content: Callable[[Place], Content],
    options: ShardOptions,
    cluster: Cluster | None,
    settings: Settings,
) -> Iterator[Written]:
    """Each shard as it is finished. Their keys sort in the order of `todo`."""
    suffix = "bin" if options.plain else "tar"
    parts = (
        _Part(
            f"{store.prefix}shard-{number:05d}.{suffix}",
            [(planned, {n: content(p) for n, p in planned.fields.items()}) for planned in some],
        )
        for number, some in enumerate(_cut(todo, options))
    )
    threads = Threads(_SHARDS_AT_ONCE)
    if cluster is None:
        done = threads.map(partial(_write, store, options), parts, size=_Part.weight)
        yield from (written for _, written in done)
    elif todo:
        from corrie.executors import worker_credentials

        sent = threads.map(lambda part: part.portable(settings), parts, size=_Part.weight)
        with worker_credentials.lent(store) as lent:
            work, portable = partial(_write, lent, options), (part for _, part in sent)
            yield from (done for _, done in cluster.map(work, portable, size=_Part.task_bytes))


def _cut(todo: Iterable[Planned], options: ShardOptions) -> Iterator[list[Planned]]:
    headers = 0 if options.plain else _TAR_HEADERS
    part: list[Planned] = []
    size = 0
    for planned in todo:
        more = sum(place.size + headers for place in planned.fields.values()) + headers
        if part and (size + more > options.shard_bytes or len(part) == _MOST_SAMPLES):
            yield part
            part, size = [], 0
        part.append(planned)
        size += more
    if part:
        yield part


def _write(store: Store, options: ShardOptions, part: _Part) -> Written:
    """The same part always gives the same bytes, so a second try of it is harmless."""
    shard, content, rows, count = Shard(part.key, 0, 0), BytesIO(), [], 0
    id = shard.id
    for (planned, _), record in _records(part.samples, options.plain):
        was, checksum = planned.was, xxh3_64_intdigest(record.content)
        spans = [{"name": n, "start": at, "size": size} for n, (at, size) in record.spans.items()]
        row = planned.row | {"checksum": checksum, "length": len(record.content)}
        row["fields"] = sorted(spans, key=lambda span: span["name"])
        if was and was["checksum"] == checksum and not options.rewrite:
            row["shard"], row["offset"] = was["shard"], was["offset"]
        else:
            row["shard"], row["offset"] = id, content.tell()
            content.write(record.content)
            count += 1
        rows.append((was, row))
    content.write(b"" if options.plain else tar.END_OF_SHARD)
    if count:
        store.put(part.key, content.getvalue())
    return replace(shard, size=content.tell(), samples=count), rows


def _records(samples: list[_Readable], plain: bool) -> Iterator[tuple[_Readable, tar.Record]]:
    starts = range(0, len(samples), _SAMPLES_PER_READ)
    groups = (samples[start : start + _SAMPLES_PER_READ] for start in starts)
    # Threads hide the wait for a source. For bytes at hand they would only add work.
    at_hand = all(isinstance(c, Spooled | InlineBytes) for c in samples[0][1].values())
    readers = Executor() if at_hand else Threads(_READERS_PER_SHARD)
    done = readers.map(lambda group: [_record(*s, plain) for s in group], groups, ordered=True)
    for group, records in done:
        yield from zip(group, records, strict=True)


def _record(planned: Planned, fields: dict[str, Content], plain: bool) -> tar.Record:
    if plain:
        return tar.plain_record({name: content.read() for name, content in fields.items()})
    members = {
        name: (planned.extension or name.replace("/", "_"), content.read())
        for name, content in fields.items()
    }
    return tar.record(planned.stem, members, planned.row["cls"])
