"""The error that users are meant to see."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """A fault in the user's files, settings or machine, shown without a traceback."""


def explain(error: BaseException) -> str | None:
    """The message for an error that the user can mend; None for one that is our bug."""
    if isinstance(error, InputError):
        return str(error)
    # safetensors and Arrow report a full disk in exception types of their own.
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return "The disk is full. Free some space and run the same command; finished work is kept."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blame a parser's failure on the file it was reading."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error
    except KeyError as error:
        raise InputError(f"{path} is not {kind}: it lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not {kind}: {error}") from error


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = list(map(str, items))
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
