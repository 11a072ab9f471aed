"""Refusals. pylance raises ValueError or OSError for the same fault, by where it is noticed, so
these are both."""


class InvalidInputError(ValueError, OSError):
    """The arguments or the data are wrong."""


class NotFoundError(ValueError, FileNotFoundError):
    """The table, the version or a file is not there."""


class AlreadyExistsError(ValueError, FileExistsError):
    """The table or the tag is there already."""


class OutOfRangeError(InvalidInputError, IndexError):
    """A row number is past the last row."""


class IndexRefusedError(InvalidInputError, RuntimeError):
    """An index cannot be built or committed as was asked."""


class UnknownNameError(IndexRefusedError, KeyError):
    """The column to index, or the index, is not there."""

    __str__ = BaseException.__str__


class UnsuitableColumnError(IndexRefusedError, TypeError):
    """This type of index cannot hold the column's type."""


class UnsupportedError(InvalidInputError, NotImplementedError):
    """The table or the request needs something that pennon does not implement."""
