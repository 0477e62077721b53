"""Writes again the shards that hold removed samples or old labels, from the shards themselves."""

from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from corrie.connections.checkout import Checkout
from corrie.executors import Threads
from corrie.host.progress import progress
from corrie.sortedmap import Row
from corrie.storage.store import Store
from corrie.training.pack.editing import edit
from corrie.training.pack.packing import PackResult
from corrie.training.pack.planning import Plan
from corrie.training.pack.writing import Written
from corrie.training.shards import rows, tar
from corrie.training.shards.manifest import Manifest, Shard
from corrie.training.shards.version import Version

_SHARDS_AT_ONCE = 2


def compact(checkout: Checkout, name: str, message: str | None = None) -> PackResult:
    return edit(checkout, name, _compact, message or f"Compact {name}")


def _compact(before: Version, plan: Plan, store: Store) -> Manifest:
    stored = pa.concat_tables(before.scan())
    index, shards = before.whole_index, before.manifest.shards
    numbers = index["shard"].to_numpy()
    stale = set(numbers[rows.has_old_label(index)].tolist())
    live = np.bincount(numbers, minlength=len(shards))
    untidy = [n for n, shard in enumerate(shards) if n in stale or live[n] < shard.samples]
    work, made = partial(_rewritten, before, stored, store), []
    with progress(f"Compacting {before.entry.name}", len(untidy)) as advance:
        chosen = (shards[number] for number in untidy)
        for _, (shard, changes) in Threads(_SHARDS_AT_ONCE).map(work, chosen, ordered=True):
            made.append(shard)
            for was, row in changes:
                plan.change(was, row)
            advance(1)
    return replace(before.outline, shards=tuple(made))


def _rewritten(before: Version, stored: pa.Table, store: Store, old: Shard) -> Written:
    inside = stored.filter(stored["shard"].to_numpy() == np.uint64(old.id)).sort_by("offset")
    ids = {name: number for number, name in enumerate(before.manifest.classes)}
    has_cls = before.label_type in ("class", "int64") and not old.is_plain
    source, content = memoryview(store.get(old.key)), BytesIO()
    new = Shard(f"{store.prefix}shard-{old.id:016x}{PurePosixPath(old.key).suffix}", 0, len(inside))
    changes: list[tuple[Row | None, Row]] = []
    for was in inside.to_pylist():
        record = rows.checked(source[was["offset"] :][: was["length"]], was, old.key)
        row = was | {"shard": new.id, "offset": content.tell()}
        cls = (ids[was["label"]] if ids else int(was["label"])) if has_cls else None
        if cls != was["cls"]:
            record = tar.with_class(record, len(was["fields"]), cls)
            # No source looks like this, so the next pack reads the sample again.
            row |= {"cls": cls, "stamp": 0, "length": len(record)}
            row["checksum"] = xxh3_64_intdigest(record)
        content.write(record)
        changes.append((was, row))
    content.write(b"" if old.is_plain else tar.END_OF_SHARD)
    store.put(new.key, content.getvalue())
    return replace(new, size=content.tell()), changes
