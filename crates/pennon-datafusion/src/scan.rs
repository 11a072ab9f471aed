//! The plan node that reads a table. It holds one version, and planning it reads nothing.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion_common::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion_common::arrow::datatypes::{Schema, SchemaRef};
use datafusion_common::stats::Precision;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{Result, Statistics, internal_datafusion_err, plan_err};
use datafusion_execution::config::SessionConfig;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion_physical_plan::coop::cooperative;
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion_physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use datafusion_session::ScanArgs;
use futures::{StreamExt, TryFutureExt, stream};
use pennon::{Dataset, ScanPartition, ScanStats, ScanStream};

use crate::external;
use crate::filter::translate;

#[derive(Debug)]
pub(crate) struct ScanExec {
    partitions: Vec<ScanPartition>,
    /// For each column of the output, its place among those that are read.
    places: Arc<[usize]>,
    is_filtered: bool,
    /// What `EXPLAIN` shows.
    details: Vec<(&'static str, String)>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(crate) fn try_new(
        dataset: Dataset,
        table: &SchemaRef,
        args: &ScanArgs<'_>,
        config: &SessionConfig,
    ) -> Result<Self> {
        let schema = match args.projection() {
            Some(projection) => Arc::new(table.project(projection)?),
            None => table.clone(),
        };
        let (names, places) = distinct_names(&schema);
        let mut details = vec![
            ("table", dataset.store().to_string()),
            ("version", dataset.version().to_string()),
            ("columns", format!("[{}]", names.join(", "))),
        ];
        let mut scan = dataset.scan().columns(names).batch_size(config.batch_size());

        let (mut trees, mut shown, mut exact) = (Vec::new(), Vec::new(), true);
        for filter in args.filters().unwrap_or_default() {
            let pushed = translate(filter, table);
            exact &= pushed.as_ref().is_some_and(|pushed| pushed.exact);
            if let Some(pushed) = pushed {
                shown.push(format!("{filter}{}", if pushed.exact { "" } else { " (in part)" }));
                trees.push(pushed.tree);
            }
        }
        if let Some(filter) = trees.into_iter().reduce(|all, next| all.and(next)) {
            scan = scan.filter(filter);
            details.push(("filters", format!("[{}]", shown.join(", "))));
        }
        // Rows that the caller has yet to filter count towards neither.
        if let Some(offset) = args.skip().filter(|&offset| offset > 0) {
            if !exact {
                return plan_err!("an offset cannot follow a filter that is not exact");
            }
            scan = scan.offset(offset as u64);
            details.push(("offset", offset.to_string()));
        }
        if let Some(limit) = args.limit().filter(|_| exact) {
            scan = scan.limit(limit as u64);
            details.push(("limit", limit.to_string()));
        }

        let partitions = scan.split(config.target_partitions()).map_err(external)?;
        details.push(("partitions", partitions.len().to_string()));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            partitions,
            places: places.into(),
            is_filtered: !shown.is_empty(),
            details,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn partition(&self, index: usize) -> Result<&ScanPartition> {
        let missing = || internal_datafusion_err!("the scan has no partition {index}");
        self.partitions.get(index).ok_or_else(missing)
    }
}

/// The names of the columns without repeats, and each column's place among them.
fn distinct_names(schema: &Schema) -> (Vec<&str>, Vec<usize>) {
    let (mut names, mut known) = (Vec::new(), HashMap::new());
    let mut places = Vec::new();
    for name in schema.fields().iter().map(|field| field.name().as_str()) {
        places.push(*known.entry(name).or_insert_with(|| {
            names.push(name);
            names.len() - 1
        }));
    }
    (names, places)
}

/// What the manifest tells about these partitions together.
pub(crate) fn statistics(
    partitions: &[ScanPartition],
    schema: &Schema,
    is_filtered: bool,
) -> Statistics {
    let sum = |of: fn(&ScanPartition) -> u64| {
        usize::try_from(partitions.iter().map(of).fold(0, u64::saturating_add))
    };
    let rows = sum(ScanPartition::max_rows).map_or(Precision::Absent, Precision::Exact);
    let bytes = sum(ScanPartition::estimated_bytes).map_or(Precision::Absent, Precision::Inexact);
    let mut statistics = Statistics::new_unknown(schema)
        .with_num_rows(if is_filtered { rows.to_inexact() } else { rows })
        .with_total_byte_size(bytes);
    for (column, field) in statistics.column_statistics.iter_mut().zip(schema.fields()) {
        if !field.is_nullable() && !field.data_type().is_null() {
            column.null_count = Precision::Exact(0);
        }
    }
    statistics
}

/// Writes a node's details in the form that `EXPLAIN` was asked for.
pub(crate) fn show(
    name: &str,
    details: &[(&str, String)],
    format: DisplayFormatType,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let details: Vec<_> = details.iter().map(|(key, value)| format!("{key}={value}")).collect();
    match format {
        DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
        _ => write!(f, "{name}: {}", details.join(", ")),
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(self.name(), &self.details, format, f)
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LanceScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let partitions = match args.partition() {
            Some(index) => std::slice::from_ref(self.partition(index)?),
            None => &self.partitions,
        };
        Ok(Arc::new(statistics(partitions, &self.schema(), self.is_filtered)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, index: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, places) = (self.schema(), self.places.clone());
        let meter = Meter::new(&self.metrics, index);
        let arrange = move |batch: pennon::Result<RecordBatch>| -> Result<RecordBatch> {
            let batch = batch.map_err(external)?;
            let columns = places.iter().map(|&place| batch.column(place).clone()).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        };
        let metered = move |mut scan: ScanStream| {
            stream::poll_fn(move |context| {
                let timer = meter.baseline.elapsed_compute().timer();
                let next = scan.poll_next_unpin(context).map(|next| next.map(&arrange));
                timer.done();
                meter.record(next, scan.stats())
            })
        };
        let started = self.partition(index)?.clone().stream();
        let batches = started.map_ok(metered).map_err(external).try_flatten_stream().boxed();
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

type Next = Poll<Option<Result<RecordBatch>>>;

/// Keeps one partition's metrics up to date.
struct Meter {
    baseline: BaselineMetrics,
    counts: [Count; 5],
}

impl Meter {
    fn new(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let builder = || MetricBuilder::new(metrics);
        let counts = [
            builder().counter("reads", partition),
            builder().bytes_counter("bytes_read", partition),
            builder().bytes_counter("index_bytes_read", partition),
            builder().counter("index_segments", partition),
            builder().counter("rows_skipped", partition),
        ];
        Self { baseline: BaselineMetrics::new(metrics, partition), counts }
    }

    fn record(&self, next: Next, cost: ScanStats) -> Next {
        let ScanStats { io, index_io, indices_loaded, rows_skipped, .. } = cost;
        let totals = [io.reads, io.bytes_read, index_io.bytes_read, indices_loaded, rows_skipped];
        for (count, total) in self.counts.iter().zip(totals) {
            count.add((total as usize).saturating_sub(count.value()));
        }
        self.baseline.record_poll(next)
    }
}
