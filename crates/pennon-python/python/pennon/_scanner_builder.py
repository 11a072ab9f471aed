"""The options of a scan, given one call at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._scanner import ColumnOrdering, Columns, Filter, LanceScanner, ScanStatistics
from .query import FullTextQuery

if TYPE_CHECKING:
    from ._dataset import LanceDataset
    from .fragment import LanceFragment


class ScannerBuilder:
    """Each call sets an option of `LanceDataset.scanner`, which `to_scanner` checks."""

    def __init__(self, ds: LanceDataset) -> None:
        self._dataset = ds
        self._options: dict[str, Any] = {}

    def _with(self, **options: Any) -> ScannerBuilder:
        self._options.update(options)
        return self

    def to_scanner(self) -> LanceScanner:
        """The scanner with these options."""
        return self._dataset.scanner(**self._options)

    def apply_defaults(self, default_opts: Mapping[str, Any]) -> ScannerBuilder:
        """Sets several options by their names."""
        return self._with(**default_opts)

    def full_text_search(
        self, query: str | FullTextQuery, columns: Sequence[str] | None = None
    ) -> ScannerBuilder:
        """Sets `full_text_query`. Only text takes `columns`; a query object names its own."""
        if columns is None:
            return self._with(full_text_query=query)
        return self._with(full_text_query={"query": query, "columns": list(columns)})

    def columns(self, cols: Columns = None) -> ScannerBuilder:
        """Sets `columns`."""
        return self._with(columns=cols)

    def filter(self, filter: Filter) -> ScannerBuilder:
        """Sets `filter`."""
        return self._with(filter=filter)

    def limit(self, n: int | None = None) -> ScannerBuilder:
        """Sets `limit`."""
        return self._with(limit=n)

    def offset(self, n: int | None = None) -> ScannerBuilder:
        """Sets `offset`."""
        return self._with(offset=n)

    def order_by(self, orderings: Iterable[ColumnOrdering | str] | None) -> ScannerBuilder:
        """Sets `order_by`."""
        return self._with(order_by=orderings)

    def with_fragments(self, fragments: Iterable[LanceFragment] | None) -> ScannerBuilder:
        """Sets `fragments`."""
        return self._with(fragments=fragments)

    def with_row_id(self, with_row_id: bool = True) -> ScannerBuilder:
        """Sets `with_row_id`."""
        return self._with(with_row_id=with_row_id)

    def with_row_address(self, with_row_address: bool = True) -> ScannerBuilder:
        """Sets `with_row_address`."""
        return self._with(with_row_address=with_row_address)

    def include_deleted_rows(self, flag: bool) -> ScannerBuilder:
        """Sets `include_deleted_rows`."""
        return self._with(include_deleted_rows=flag)

    def batch_size(self, batch_size: int) -> ScannerBuilder:
        """Sets `batch_size`."""
        return self._with(batch_size=batch_size)

    def batch_size_bytes(self, batch_size_bytes: int) -> ScannerBuilder:
        """Sets `batch_size_bytes`."""
        return self._with(batch_size_bytes=batch_size_bytes)

    def strict_batch_size(self, strict_batch_size: bool = False) -> ScannerBuilder:
        """Sets `strict_batch_size`."""
        return self._with(strict_batch_size=strict_batch_size)

    def use_stats(self, use_stats: bool = True) -> ScannerBuilder:
        """Sets `use_stats`."""
        return self._with(use_stats=use_stats)

    def use_scalar_index(self, use_scalar_index: bool = True) -> ScannerBuilder:
        """Sets `use_scalar_index`."""
        return self._with(use_scalar_index=use_scalar_index)

    def ignored_scalar_indices(self, index_names: Iterable[str]) -> ScannerBuilder:
        """Sets `ignored_scalar_indices`."""
        return self._with(ignored_scalar_indices=index_names)

    def prefilter(self, prefilter: bool) -> ScannerBuilder:
        """Sets `prefilter`."""
        return self._with(prefilter=prefilter)

    def fast_search(self, flag: bool) -> ScannerBuilder:
        """Sets `fast_search`."""
        return self._with(fast_search=flag)

    def disable_scoring_autoprojection(self, disable: bool = True) -> ScannerBuilder:
        """Sets `disable_scoring_autoprojection`."""
        return self._with(disable_scoring_autoprojection=disable)

    def scan_stats_callback(self, callback: Callable[[ScanStatistics], object]) -> ScannerBuilder:
        """Sets `scan_stats_callback`."""
        return self._with(scan_stats_callback=callback)

    def batch_readahead(self, nbatches: int | None = None) -> ScannerBuilder:
        """Sets `batch_readahead`."""
        return self._with(batch_readahead=nbatches)

    def fragment_readahead(self, nfragments: int | None = None) -> ScannerBuilder:
        """Sets `fragment_readahead`."""
        return self._with(fragment_readahead=nfragments)

    def io_buffer_size(self, io_buffer_size: int) -> ScannerBuilder:
        """Sets `io_buffer_size`."""
        return self._with(io_buffer_size=io_buffer_size)

    def late_materialization(self, late_materialization: bool | Sequence[str]) -> ScannerBuilder:
        """Sets `late_materialization`."""
        return self._with(late_materialization=late_materialization)

    def scan_in_order(self, scan_in_order: bool = True) -> ScannerBuilder:
        """Sets `scan_in_order`."""
        return self._with(scan_in_order=scan_in_order)
