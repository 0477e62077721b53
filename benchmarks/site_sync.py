"""What a sync of an unchanged web site downloads and embeds. It needs nginx.

python benchmarks/site_sync.py [--pages N]
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from corrie import Branch
from corrie_pipelines import sync
from harness import Figure, report, scratch_lake

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.site import nginx, page, sitemap

LINKS_A_PAGE = 10


def publish(folder: Path, url: str, count: int) -> None:
    """A tree of one-line pages, and its sitemap."""
    names = ["index.html", *(f"{n}.html" for n in range(1, count))]
    for n, name in enumerate(names):
        links = names[1 + n * LINKS_A_PAGE :][:LINKS_A_PAGE]
        (folder / name).write_text(page(f"Page {n}.", "/", *links))
    (folder / "sitemap.xml").write_text(sitemap(*(f"{url}/{name}" for name in names)))


def measure(branch: Branch, way: str, start: str, log: Path, count: int) -> list[Figure]:
    """Bodies are counted in the server's own log. The first sync shows that the count works."""

    def run() -> tuple[int, int]:
        log.write_text("")
        result = sync(branch, way, f"{start}#rate=1000", approve=True, model="fast", language="en")
        if result.added + result.unchanged != count:
            raise SystemExit(f"The sync by {way} missed pages: {result!r}")
        lines = (line.split() for line in log.read_text().splitlines())
        sizes = (size for _, size, target in lines if not target.endswith((".xml", ".txt")))
        return sum(size != "0" for size in sizes), result.embedded

    counts = zip(("page bodies downloaded", "chunks embedded"), run(), run(), strict=True)
    return [
        Figure(f"by {way}: {what}", again, at_most=0, detail=f"{first:,} in the first sync")
        for what, first, again in counts
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1000)
    count = parser.parse_args().pages
    program = shutil.which("nginx") or sys.exit("Install nginx, and put it on PATH.")
    with tempfile.TemporaryDirectory() as scratch, scratch_lake() as lake:
        root, log = Path(scratch, "site"), Path(scratch, "access.log")
        root.mkdir()
        with nginx(program, root, Path(scratch)) as url:
            publish(root, url, count)
            figures = measure(lake.branch(), "links", f"{url}/", log, count)
            figures += measure(lake.branch(), "sitemap", f"{url}/sitemap.xml", log, count)
    report(figures)


if __name__ == "__main__":
    main()
