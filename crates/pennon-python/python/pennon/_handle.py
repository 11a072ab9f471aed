"""What the parts of `LanceDataset` share."""

from . import _native
from ._session import Session


class Handle:
    """Points at one version of a table. A change made through it moves it to the new version."""

    _uri: str
    _session: Session
    _table: _native.Table
    _rows: _native.Rows

    @property
    def initial_storage_options(self) -> dict[str, str] | None:
        """The options that its object store was opened with, credentials included."""
        return self._table.storage_options() or None

    def latest_storage_options(self) -> dict[str, str] | None:
        """The same as `initial_storage_options`, since nothing renews them."""
        return self.initial_storage_options

    def _move_to(self, table: _native.Table) -> None:
        self._table, self._rows = table, table.rows()

    def _check_file_version(self, data_storage_version: str | None) -> None:
        wanted = data_storage_version
        if (
            wanted is not None
            and _native.resolve_file_version(wanted) != self._table.file_version()
        ):
            raise NotImplementedError(
                "pennon does not support a data_storage_version other than the table's"
            )
