"""Raw files as they came, in versioned sets.

A version is a sorted map from paths to records. The bytes lie beside it in parts, each named by
its hash. Clients move the parts; only code beside the catalog writes a map.
"""

from corrie.files.files import Files, WritableFiles

__all__ = ["Files", "WritableFiles"]
