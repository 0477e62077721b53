"""SQL's table function on a set of files: its listing, with none of their bytes."""

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.files.records import KIND, SCHEMA, SHOWN
from corrie.files.version import Version
from corrie.sql.relations.rows import Rows


def files(checkout: Checkout, name: str) -> Rows:
    entry = checkout.state().require(KIND, name)
    schema = pa.schema(map(SCHEMA.field, SHOWN))
    return Rows(schema, lambda _: Version(checkout.connection, entry).tables(), json=("metadata",))
