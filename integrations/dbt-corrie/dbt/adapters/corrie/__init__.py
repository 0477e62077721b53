"""dbt's adapter for Corrie. It needs only the service's URL and a token, and none of its code."""

from dbt.adapters.base import AdapterPlugin
from dbt.adapters.corrie.connections import CorrieCredentials
from dbt.adapters.corrie.impl import CorrieAdapter
from dbt.include.corrie import PACKAGE_PATH

Plugin = AdapterPlugin(CorrieAdapter, CorrieCredentials, PACKAGE_PATH)
