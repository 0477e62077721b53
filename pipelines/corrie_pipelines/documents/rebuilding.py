"""Makes a corpus again from its stored originals, with another recipe."""

from dataclasses import dataclass

from corrie.access import policy
from corrie.connections.checkout import Checkout
from corrie.corpus.write.writer import CorpusWriter
from corrie.errors import InvalidInputError, NotFoundError
from corrie.executors import Cluster
from corrie.host.progress import progress
from corrie.host.spill import SpillDict
from corrie_pipelines.documents import recipes
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.parsers import Parsers
from corrie_pipelines.documents.staging import Original, Stager


@dataclass(frozen=True)
class RebuildResult:
    """The recipe that the corpus now has, and how many chunks were embedded for it.

    `pending` documents wait for approval, such as those whose comments were not read before.
    """

    recipe: str
    embedded: int
    commit: str
    pending: int = 0

    def __str__(self) -> str:
        work = f"Chunks embedded: {self.embedded:,}. Commit {self.commit[:12]}."
        lines = [f"Rebuilt with {self.recipe}. {work}"]
        if self.pending:
            lines.append(
                f"Pending: {self.pending:,}. Their new text, such as comments and hidden rows, "
                "waits until an admin approves. See `corrie docs list --pending`."
            )
        return "\n".join(lines)


def run(
    checkout: Checkout,
    corpus: str,
    overrides: recipes.RecipeOverrides,
    ocr_language: str | None,
    limits: Limits,
    cluster: Cluster | None = None,
) -> RebuildResult:
    """All documents or none. Ids, readers and approval stay; hidden text that is new waits."""
    policy.require(checkout.connection.principal, "configure a corpus")
    checkout.require_writable()
    with (
        CorpusWriter(checkout, corpus, source="rebuild") as writer,
        Parsers(limits, ocr_language) as parsers,
    ):
        if writer.recipe is None:
            raise NotFoundError(f"There is no corpus {corpus} at {checkout.ref}.")
        recipe = recipes.renew(writer.recipe, overrides, checkout.connection)
        writer.use(recipe, rebuild=True)
        contents = writer.contents().items()
        paths = SpillDict((hash, path) for hash, path in contents if not writer.has(hash))
        stager = Stager(writer, parsers, checkout.connection, cluster)
        with progress(f"Rebuilding {corpus}", len(paths)) as advance:
            originals = (
                Original(path, hash, writer.original(hash)) for hash, path in paths.items()
            )
            stager.stage(originals, recipe, advance)
        for hash, fault in stager.faults.items():
            raise InvalidInputError(f"{paths[hash]}: {fault} Nothing was rebuilt.")
        written = writer.commit(f"Rebuild {corpus}")
    return RebuildResult(str(recipe), written.embedded, written.commit, written.pending)
