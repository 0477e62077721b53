"""A statement's outline: its own clauses, with each query and expression as one quoted name.

sqlglot parses the outline. It never sees what the names hold, so it cannot misread or respell
that: the text reaches DuckDB as it was written.
"""

from corrie.sql.names import quote
from corrie.statements.tokens import QUERY_STARTS, Token, Tokens, find, split, text_of, unwrapped


def outline(tokens: Tokens) -> str:
    """`tokens` are those of one valid statement, from its verb on."""
    match tokens[0].word:
        case "CREATE":
            start = find(tokens, "AS") + 1
            return f"{text_of(tokens[:start])} {_query(tokens[start:])}"
        case "INSERT":
            return _insert(tokens)
        case "UPDATE":
            start = find(tokens, "SET") + 1
            end = find(tokens, "FROM", "WHERE", start=start)
            sets = _assignments(tokens[start:end])
            return f"{text_of(tokens[:start])} {sets} {_source_and_filter(tokens[end:])}"
        case "DELETE":
            end = find(tokens, "USING", "WHERE")
            return f"{text_of(tokens[:end])} {_source_and_filter(tokens[end:])}"
        case "MERGE":
            return _merge(tokens)
        case "ALTER":
            return _alter(tokens)
    return text_of(tokens)


def _hidden(tokens: Tokens) -> str:
    return quote(text_of(tokens))


def _query(tokens: Tokens) -> str:
    return f"SELECT {_hidden(unwrapped(tokens))}" if tokens else ""


def _insert(tokens: Tokens) -> str:
    def starts_query(token: Token) -> bool:
        bracketed = token.is_subquery or (token.inside and token.inside[0].word == "(")
        return bool(bracketed) or token.word in (*QUERY_STARTS, "DEFAULT")

    start = next(at for at in range(3, len(tokens)) if starts_query(tokens[at]))
    head, rest = tokens[:start], tokens[start:]
    if [token.word for token in head[-2:]] == ["BY", "POSITION"]:
        head = head[:-2]
    return f"{_with_names(head)} {text_of(rest) if rest[0].word == 'DEFAULT' else _query(rest)}"


def _with_names(tokens: Tokens) -> str:
    """With the names in a closing list quoted, since sqlglot reserves more words than DuckDB."""
    if tokens[-1].word != "(":
        return text_of(tokens)
    names = ", ".join(quote(name.name) for name in tokens[-1].inside[::2])
    return f"{text_of(tokens[:-1])} ({names})"


def _source_and_filter(tokens: Tokens) -> str:
    """`[FROM or USING tables] [WHERE condition]`."""
    where = find(tokens, "WHERE")
    clauses = filter(None, (tokens[:where], tokens[where:]))
    return " ".join(f"{clause[0].word} {_hidden(clause[1:])}" for clause in clauses)


def _assignments(tokens: Tokens) -> str:
    pairs = []
    for target, _, *value in split(tokens, ","):
        names = target.inside[::2] or [target]
        values: list[Tokens] = [value]
        if target.inside and len(value) == 1 and value[0].word == "(":
            values = [value] if value[0].is_subquery else split(value[0].inside, ",")
        if len(names) != len(values):
            return text_of(tokens)
        pairs += [f"{quote(n.name)} = {_hidden(v)}" for n, v in zip(names, values, strict=True)]
    return ", ".join(pairs)


def _merge(tokens: Tokens) -> str:
    head, *whens = split(tokens, "WHEN")
    using = find(head, "USING") + 1
    # A source that is a join has an ON of its own.
    on = max(at for at, token in enumerate(head) if token.word in ("ON", "USING"))
    match = f"ON {_hidden(head[on + 1 :])}" if head[on].word == "ON" else _with_names(head[on:])
    source = f"{text_of(head[:using])} {_hidden(head[using:on])} {match}"
    return " WHEN ".join([source, *map(_when, whens)])


def _when(tokens: Tokens) -> str:
    case, action = split(tokens, "THEN")
    also = find(case, "AND")
    condition = f"AND {_hidden(case[also + 1 :])}" if case[also:] else ""
    return f"{text_of(case[:also])} {condition} THEN {_action(action)}"


def _action(tokens: Tokens) -> str:
    """In the outline a bare INSERT or UPDATE goes by position, and one with `*` by name."""
    match [token.word for token in tokens]:
        case [verb, "BY", "NAME", *_]:
            return f"{verb} *"
        case [verb, "*"] | [verb, "SET", "*"] | [verb, "BY", "POSITION", *_]:
            return verb
        case ["UPDATE", "SET", *_]:
            return f"UPDATE SET {_assignments(tokens[2:])}"
        case ["INSERT", *_, "VALUES", "("]:
            values = ", ".join(map(_hidden, split(tokens[-1].inside, ",")))
            return f"{_with_names(tokens[:-2])} VALUES ({values})"
    return text_of(tokens)


def _alter(tokens: Tokens) -> str:
    """sqlglot needs the word COLUMN, which DuckDB lets one leave out, and `p.b` as one name."""
    at = find(tokens, "RENAME", "DROP", "ALTER", "ADD", start=3) + 1
    if at >= len(tokens) or tokens[at].word in ("TO", "CONSTRAINT", "PRIMARY"):
        return text_of(tokens)
    start = first = at + (tokens[at].word == "COLUMN")
    if find(tokens[start : start + 3], "IF") == 0:
        first = find(tokens, "EXISTS", start=start) + 1
    end = first + 1
    while end < len(tokens) and tokens[end].word == ".":
        end += 2
    name = quote(".".join(token.name for token in tokens[first:end:2]))
    head = f"{text_of(tokens[:at])} COLUMN {text_of(tokens[start:first])}"
    return f"{head} {name} {text_of(tokens[end:])}"
