"""The bodies of requests. Schemas, updates and requirements are pyiceberg's own models."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import TableRequirement, TableUpdate
from pyiceberg.view.metadata import ViewVersion

from corrie.connections.rpc import describe
from corrie.errors import InvalidInputError

# Between the levels of a namespace, in a URL.
SEPARATOR = "\x1f"


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    @classmethod
    def parse(cls, body: dict[str, Any]) -> Self:
        try:
            json.dumps(body, ensure_ascii=False).encode()  # Half a surrogate pair cannot be stored.
            return cls.model_validate(body)
        except ValidationError as error:
            raise InvalidInputError(describe(error.errors())) from error
        except Exception as error:  # pyiceberg's validators raise errors of many classes.
            raise InvalidInputError(f"The request is not valid: {error}") from error


class Identifier(Message):
    namespace: list[str]
    name: str

    @property
    def parts(self) -> tuple[str, str]:
        return SEPARATOR.join(self.namespace), self.name


class CreateNamespace(Message):
    namespace: list[str]
    properties: dict[str, str] | None = None


class UpdateNamespace(Message):
    removals: list[str] | None = None
    updates: dict[str, str] | None = None


class CreateTable(Message):
    """Its `location` is ignored: Trino and dlt always send one, and write where the reply says."""

    name: str
    table_schema: Schema = Field(alias="schema")
    partition_spec: PartitionSpec | None = None
    write_order: SortOrder | None = None
    stage_create: bool = False
    properties: dict[str, str] | None = None


class Rename(Message):
    source: Identifier
    destination: Identifier


class CommitTable(Message):
    requirements: list[TableRequirement]
    updates: list[TableUpdate]


class TableChange(CommitTable):
    identifier: Identifier


class CommitTransaction(Message):
    table_changes: list[TableChange] = Field(min_length=1)


class CreateView(Message):
    name: str
    view_schema: Schema = Field(alias="schema")
    view_version: ViewVersion
    properties: dict[str, str] | None = None


class ViewRequirement(Message):
    type: Literal["assert-view-uuid"]
    uuid: str


class ViewUpdate(Message):
    """pyiceberg has no model of these. Each action uses one of the other fields."""

    action: str
    view_schema: Schema | None = Field(None, alias="schema")
    view_version: ViewVersion | None = None
    view_version_id: int | None = None
    updates: dict[str, str] = {}
    removals: list[str] = []


class CommitView(Message):
    requirements: list[ViewRequirement] | None = None
    updates: list[ViewUpdate]
