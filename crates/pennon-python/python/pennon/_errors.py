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


class UnsupportedError(InvalidInputError, NotImplementedError):
    """The table or the request needs something that pennon does not implement."""
