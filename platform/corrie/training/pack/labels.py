"""Labels the samples of a pack, by class folder or by key, and assigns class ids."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from itertools import islice
from unicodedata import normalize

from corrie.errors import InvalidInputError
from corrie.host.progress import notice
from corrie.training.pack.folders import class_folders
from corrie.training.pack.samples import MOST_CLASSES, Label, Listing
from corrie.training.shards.version import Version

_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")
_PADDED = re.compile(r"-?\d{1,18}")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_COMMA = re.compile(r"-?\d+,\d+")
_SLIP = re.compile(r"n/?a|nan|null|-?inf(inity)?|#.+|\(\d+\)|\d+-", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|0|[1-9]\d*)([eE][-+]?\d+)?")


def label_by_folder(listing: Listing, before: Version, *, append: bool) -> None:
    """A sample's class is the folder that it is in."""
    found = class_folders(listing.keys())
    tops = {path: path.partition("/")[0] for path in found.folders if path}
    classes, names = found.classes, set(found.classes.values())
    if classes != tops and _has_top_classes(before, listing):
        classes = found.classes = tops
        notice(
            f"Warning: the top folders stay the classes, so that their ids hold: "
            f"{_listed(tops.values())}. If they are splits or only hold the class folders, "
            "drop the dataset and pack it again."
        )
    elif tops and not classes:
        notice(
            f"The samples have no labels: {_listed(tops.values())} are taken for splits or other "
            "parts of the dataset, and hold no class folders. For labels, pass --labels."
        )
    elif len(found.splits) > 1:
        notice(
            f"The splits {_listed(found.splits)} are packed together, and the folders in them are "
            f'the classes. To read one: dataset.filter("{found.splits[-1]}*").'
        )
    elif found.doubtful:
        notice(f"The classes are {_listed(names)}, though some look like splits. Is that meant?")
    if len(names) == 1 and classes is not tops and not (append and before.manifest.classes):
        notice(f"There is only one class folder, {_listed(names)}. Is that meant?")
    listing.label_with(found.of, classes.values())


def _has_top_classes(before: Version, listing: Listing) -> bool:
    """Whether the dataset's classes are its top folders, and it has some of these samples."""
    if not before.manifest.classes:
        return False
    keys = listing.keys()
    batches = iter(lambda: list(islice(keys, 8192)), [])
    return all(
        key.startswith(f"{name}/")
        for rows in before.scan()
        for key, name in zip(rows["key"].to_pylist(), rows["label"].to_pylist(), strict=True)
    ) and any(map(before.get, batches))


def _listed(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    return ", ".join(distinct[:8]) + " and more" * (len(distinct) > 8)


def label_text(label: Label) -> str:
    return normalize("NFC", str(int(label) if isinstance(label, bool) else label).strip())


def number_labels(
    labels: Sequence[Label],
    known: Sequence[str],
    *,
    names: bool,
    were_ids: Callable[[], bool] = lambda: False,
    used: Callable[[], Collection[float]] = tuple,
    append: bool = False,
) -> tuple[list[int] | list[float], tuple[str, ...]]:
    """Each label as a number, and the classes. Numbers stay as they are, unless they are `names`.

    An earlier version's ids hold wherever the labels now come from, so that models stay valid.
    It had the `known` classes, or else the `used` numbers. `were_ids` says whether most samples
    had for an id the number that they are given now. With `append`, its other samples stay.
    """
    texts = [label_text(label) for label in labels]
    numbers = used() if not known and (names or not _as_numbers(texts)) else ()
    if numbers and (append or any(_value(text) in numbers for text in texts)):
        # The labels were numbers, and so their own ids.
        if names and all(map(_PADDED.fullmatch, texts)):
            return list(map(int, texts)), ()
        if all(0 <= number < MOST_CLASSES and not number % 1 for number in numbers):
            known = [str(number) for number in range(int(max(numbers)) + 1)]
    if not names:
        respelled = _respelled(texts, known)
        if not set(respelled) <= set(known) and (values := _as_numbers(texts)):
            if set(values) <= set(range(len(known))) and were_ids():
                notice(f"The labels are taken as ids of the classes: 0 is {known[0]!r}.")
                return list(map(int, values)), tuple(known)
            fits = not set(respelled).isdisjoint(known) or (append and any(map(_value, known)))
            if not fits or any(value % 1 for value in values):
                return values, ()
            respelled = _respelled([str(int(value)) for value in values], known)
        texts = respelled
    present = set(texts)
    kept = known if append or present & set(known) else ()
    classes = (*kept, *sorted(present - set(kept), key=_natural))
    spellings: dict[str, str] = {}
    for name in classes:
        if (
            twin := spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            notice(f"{twin!r} and {name!r} are two classes. Is that meant?")
    ids = {name: number for number, name in enumerate(classes)}
    return [ids[text] for text in texts], classes


def _value(text: str) -> Decimal | None:
    plain = _plain(text)
    return Decimal(plain) if _NUMBER.fullmatch(plain) else None


def _plain(text: str) -> str:
    return normalize("NFKC", text).replace("−", "-")


def _respelled(texts: list[str], known: Sequence[str]) -> list[str]:
    """Numbers as the classes spell them: a table's 7 or 7.0 is the folder 07."""
    present, names = set(texts), set(known)
    absent = {_value(name): name for name in known if name not in present}
    absent.pop(None, None)
    spelling = {text: absent.get(_value(text), text) for text in present - names}
    return [spelling.get(text, text) for text in texts]


def _as_numbers(texts: list[str]) -> list[int] | list[float] | None:
    """None for class names. Numbers with a slip among them must not quietly become classes."""
    plain = [_plain(text) for text in texts]
    others = [text for text in plain if not _DECIMAL.fullmatch(text)]
    if not others:
        return (
            list(map(int, plain))
            if all(map(_INTEGER.fullmatch, plain))
            else list(map(float, plain))
        )
    slips = [text for text in others if _SLIP.fullmatch(text)]
    has_numbers = len(others) < len(plain)
    has_fractions = any("." in text and _DECIMAL.fullmatch(text) for text in plain)
    if has_fractions or (has_numbers and slips) or any(_COMMA.fullmatch(text) for text in others):
        raise InvalidInputError(
            f"The labels look like numbers, but one is {(slips or others)[0]!r}. Write numbers "
            "like -1234.5, and leave missing ones empty. Nothing was packed."
        )
    return None


def _natural(name: str) -> tuple[int, str]:
    """Plain order, except that class 10 comes after class 9."""
    return (len(name.lstrip("0")), name) if name.isdecimal() else (1 << 30, name)
