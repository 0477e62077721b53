"""Random histories with planted names and values, and a model of who may learn which."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

import corrie
from corrie.corpus.write.writer import CorpusWriter
from corrie.lineage import models
from corrie.lineage.recorder import recorder
from corrie.lineage.records import Input, UsedDocument
from corrie.views.edits import create_view
from support import corpus

PLANTED = r"(?:col|cor|doc|set|tab|txt|val)\d+zq"  # with any start, random keys would match
READERS = (("everyone",), ("group:hr",), ("group:ops",), ("group:hr", "user:wen"), ())
NAMESPACES = ("", "", "hr.", "ops.")
_PIXEL = b"P5 1 1 255 \0"


@dataclass
class Data:
    """A table, a view, a dataset or a set of files, with each name that it has had."""

    kind: str
    id: str
    names: list
    secrets: list
    from_documents: bool = False


@dataclass
class Content:
    """`held` are the lists of readers from before wider ones came with a later content."""

    text: str
    approved: bool
    held: list = field(default_factory=list)
    held_while_pending: list = field(default_factory=list)


@dataclass
class Document:
    corpus: str
    path: str
    readers: tuple
    by_hand: bool = False
    contents: list = field(default_factory=list)


def allowed(history, caller):
    """The model: every planted word that the caller may learn."""

    def among(readers):
        return caller.is_admin or bool(caller.identities & set(readers))

    def opens(kind, name):
        namespace = [("namespace", name.rpartition(".")[0])] if kind in ("table", "view") else []
        granted = (history.grants[s] for s in [(kind, name), *namespace] if s in history.grants)
        return among(next(granted, ["everyone"]))

    words = set()
    for data in history.data:
        is_open = caller.is_admin or not data.from_documents
        if is_open and all(opens(data.kind, name) for name in data.names):
            words |= {data.id, *data.secrets, *(name.rpartition(".")[2] for name in data.names)}
    for document in history.documents:
        for content in document.contents:
            waiting = [] if content.approved else content.held_while_pending
            is_shown = content.approved or caller.role != "reader"
            if is_shown and all(map(among, [document.readers, *content.held, *waiting])):
                words |= {content.text, document.path.removesuffix(".txt"), document.corpus}
    return words


class History:
    """The lake's owner at work. A step that does not fit its branch is left out."""

    def __init__(self, lake, chance, folder):
        self.lake, self._chance, self._folder = lake, chance, folder
        self._numbers = itertools.count()
        self.data, self.documents, self.grants, self.records = [], [], {}, []
        self.branches, self.tags, self.corpora = (
            ["main"],
            [],
            [self._plant("cor") for _ in range(3)],
        )

    def run(self, rounds):
        start = [self.create_table] * 3 + [self.pack, self.put] + [self.add_document] * 4
        steps = [self.create_table, self.append, self.rename, self.rename, self.grant, self.grant]
        steps += [self.revoke, self.add_document, self.new_version, self.new_version, self.approve]
        steps += [self.allow, self.fork, self.tag, self.merge, self.revert, self.train]
        for step in [*start, *self._chance.sample(steps * rounds, len(steps) * rounds)]:
            with suppress(corrie.ConflictError, _NothingToChoose):
                step(self.lake.branch(self._pick(["main", *self.branches])))
        last = [self.create_constant_view, self.create_view, self.create_view, self.derive]
        for step in (*last, self.pack, self.put):  # the grants may have closed the first ones
            with suppress(_NothingToChoose):
                step(self.lake.branch(self._pick(self.branches)))

    def create_table(self, branch):
        name = self._pick(NAMESPACES) + self._plant("tab")
        column, value = self._plant("col"), self._plant("val")
        branch.import_table(name, pa.table({"id": [0], column: [value]}))
        self._note(branch, "table", name, [column, value])

    def create_constant_view(self, branch):
        name, value = self._plant("tab"), self._plant("val")
        create_view(branch._checkout, name, f"select '{value}'")
        self._note(branch, "view", name, [value])

    def create_view(self, branch):
        """Its text gives away the table's name, but neither its columns nor its rows."""
        table, _ = self._present(branch, "table")
        name = self._pick(NAMESPACES) + self._plant("tab")
        create_view(branch._checkout, name, f"from {table}")
        self._note(branch, "view", name, [table.rpartition(".")[2]])

    def derive(self, branch):
        name, paths = self._plant("tab"), f"documents('{self._pick(branch.corpora())}')"
        branch.create_table(name, f"select 0 as id, path from {paths}")
        self._note(branch, "table", name, [])
        self.data[-1].from_documents = True

    def append(self, branch):
        name, data = self._present(branch, "table")
        value = self._plant("val")
        rows = pa.table({"id": [len(data.secrets)], data.secrets[0]: [value]})
        branch.import_table(name, rows, mode="append")
        data.secrets.append(value)

    def rename(self, branch):
        name, data = self._present(branch, "table")
        new = self._pick(NAMESPACES) + self._plant("tab")
        branch.rename_table(name, new)
        data.names.append(new)

    def pack(self, branch):
        name, value = self._plant("set"), self._plant("val")
        sample = {"key": "sample", "data": value.encode(), "image": _PIXEL, "label": value}
        branch.pack(name, pa.Table.from_pylist([sample]), label="label")
        self._note(branch, "dataset", name, [value])

    def put(self, branch):
        name, path, value = self._plant("set"), self._plant("val"), self._plant("val")
        branch.files(name).put({path: value.encode()})
        self._note(branch, "files", name, [path, value])

    def grant(self, _):
        names = [(data.kind, name) for data in self.data for name in data.names]
        scope = self._pick([self._pick(names), ("namespace", self._pick(["hr", "ops"]))])
        principal = self._pick(["group:hr", "group:ops", "user:wen"])
        self.lake.access.grant(*scope, principal, self._pick(["read", "write"]))
        self.grants.setdefault(scope, set()).add(principal)

    def revoke(self, _):
        scope, principal = self._pick([(s, p) for s, ps in self.grants.items() for p in sorted(ps)])
        self.lake.access.revoke(*scope, principal)
        self.grants[scope].remove(principal)

    def add_document(self, branch):
        name = self._pick(self.corpora)
        # In the first corpus, some callers may read nothing.
        readers = self._pick(READERS[1:3] if name == self.corpora[0] else READERS)
        document = Document(name, f"{self._plant('doc')}.txt", readers)
        self._put(branch, document, readers)
        self.documents.append(document)

    def new_version(self, branch):
        document, _ = self._document(branch)
        former = document.readers
        readers = former if document.by_hand else self._pick([*READERS, ("everyone",)])
        self._put(branch, document, None if document.by_hand else readers)
        document.readers = readers
        if "everyone" not in former and not set(readers) <= set(former):
            for content in document.contents[:-1]:
                content.held.append(former)
            document.contents[-1].held_while_pending.append(former)

    def approve(self, branch):
        document, content = self._document(branch)
        branch.corpus(document.corpus).approve(document.path)
        content.approved = True

    def allow(self, branch):
        document, content = self._document(branch)
        document.readers, document.by_hand = self._pick(READERS), True
        branch.corpus(document.corpus).allow(document.path, document.readers)
        if content.approved:
            content.held.clear()

    def fork(self, branch):
        self.branches.append(branch.fork(f"branch{len(self.branches)}").name)

    def tag(self, branch):
        self.tags.append(branch.tag(f"tag{len(self.tags)}").name)

    def merge(self, branch):
        branch.merge(self._pick([name for name in self.branches if name != branch.name]))

    def revert(self, branch):
        branch.revert(self._pick([c.id for c in branch.log(3) if c.parents]))

    def train(self, branch):
        """A record of all that the branch holds, and a model of one document."""
        connection = self.lake._connection
        documents = [(c, d) for c in branch.corpora() for d in branch.corpus(c).documents()]
        name, used = self._pick([(c, d) for c, d in documents if d.serving_allow])
        record = models.service(connection).begin(
            f"model{len(self.records)}", branch.commit, used.serving_allow, {"corpus": name}
        )
        inputs = tuple(Input(*entry.key) for entry in branch._checkout.state().entries)
        recorder(connection).add(record.id, inputs, (UsedDocument(name, used.id, used.serving),))
        (self._folder / "weights").write_text(record.id)
        models.store(connection, record.id, self._folder, models.Outcome("lora", "base@1", {}))
        self.records.append(record)

    def _put(self, branch, document, readers):
        content = Content(self._plant("txt"), approved=self._chance.random() < 0.7)
        with CorpusWriter(branch._checkout, document.corpus, source="upload") as writer:
            writer.use(corpus.RECIPE)
            corpus.put(writer, document.path, content.text, readers, content.approved)
            writer.commit(f"Sync {document.corpus}")
        document.contents.append(content)

    def _document(self, branch):
        """One that the branch has, with its newest content there."""
        paths = {d.path for name in branch.corpora() for d in branch.corpus(name).documents()}
        document = self._pick([d for d in self.documents if d.path in paths])
        text = branch.corpus(document.corpus).text(document.path)
        return document, next(content for content in document.contents if content.text == text)

    def _present(self, branch, kind):
        entry = self._pick(branch._checkout.state().of(kind))
        return entry.name, next(data for data in self.data if data.id == entry.id)

    def _note(self, branch, kind, name, secrets):
        self.data.append(Data(kind, branch._checkout.state().get(kind, name).id, [name], secrets))

    def _plant(self, start):
        return f"{start}{next(self._numbers)}zq"

    def _pick(self, choices):
        if not choices:
            raise _NothingToChoose
        return self._chance.choice(choices)


class _NothingToChoose(Exception):
    pass
