"""What the console's Documents page waits for in a corpus of 100,000, against one of 1,000.

python benchmarks/browsing.py
"""

from functools import partial

import httpx

from corpus_scale import fill
from corrie_services.local import embedded
from harness import Figure, report, scratch_lake, seconds

SIZES = {"few": 1_000, "many": 100_000}
LISTINGS = {
    "a page of folders": {"after": "team-500/"},
    "a folder's documents": {"folder": "team-500"},
    "a filter that few documents match": {"filter": "rule-777"},
    "a filter that all match": {"filter": "Rule"},
}


def browse(http: httpx.Client, corpus: str, query: dict[str, str]) -> None:
    reply = http.get(f"/v1/corpora/{corpus}/browse", params={"limit": 50, **query})
    page = reply.raise_for_status().json()
    assert page["folders"] or page["documents"]


def compare(http: httpx.Client, what: str, query: dict[str, str], repeat: int) -> Figure:
    few, many = (seconds(partial(browse, http, corpus, query), repeat) for corpus in SIZES)
    return Figure(what, many / few, detail=f"{1000 * many:.0f} and {1000 * few:.0f} ms")


def measure() -> list[Figure]:
    with scratch_lake() as lake:
        for corpus, size in {**SIZES, "warm": 1}.items():
            fill(lake, corpus, size)
        token = lake.access.create_token("staff", groups=("staff",)).token
        headers = {"Authorization": f"Bearer {token}"}
        try:
            with httpx.Client(base_url=embedded.start().url, headers=headers, timeout=120) as http:
                browse(http, "warm", {})  # or the first listing would pay for the imports
                first = compare(http, "a replica's first listing", {}, 1)
                return [first, *(compare(http, *each, 9) for each in LISTINGS.items())]
        finally:
            embedded.stop()


if __name__ == "__main__":
    report(measure())
