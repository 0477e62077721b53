"""SQL's table function on a dataset: a row for each sample, from its list alone."""

from corrie.connections.checkout import Checkout
from corrie.sql.relations.rows import Rows
from corrie.training.shards import relation
from corrie.training.shards.manifest import KIND
from corrie.training.shards.version import Version


def samples(checkout: Checkout, dataset: str) -> Rows:
    entry = checkout.state().require(KIND, dataset)
    version = Version(checkout.connection.storage.reader(entry), entry)
    return Rows(relation.schema(version), lambda _: [relation.table(version.whole_index, version)])
