"""What a commit raises when another got in its way."""

__all__ = ["CommitConflictError"]


class CommitConflictError(OSError):
    """Another commit collided with this one, and nothing was committed.

    `retryable` says whether doing the work again on the latest version gives what was meant.
    """

    def __init__(self, message: str = "", retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable
