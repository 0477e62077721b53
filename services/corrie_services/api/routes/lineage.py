"""The lineage route, and the RPC routes of tracked runs and fine-tuning."""

from fastapi import APIRouter

from corrie.catalog.model import MAIN
from corrie.lineage.models import Models
from corrie.lineage.recorder import Recorder
from corrie.lineage.records import Trace
from corrie.lineage.service import Lineage
from corrie.lineage.texts import Texts
from corrie_services.api.auth import Caller
from corrie_services.api.rpc import expose

router = APIRouter()

expose(router, Lineage)
expose(router, Recorder)
expose(router, Models)
expose(router, Texts)


@router.get("/v1/lineage/{name:path}", tags=["lineage"])
def trace(name: str, caller: Caller, ref: str = MAIN) -> Trace:
    """All that went into a model, an entry or `NAME/PATH`, and all that was made of it."""
    return Lineage(caller).trace(name, ref)
