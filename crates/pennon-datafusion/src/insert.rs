//! The plan node of an `INSERT`. It gives one row, with the number of rows that were committed.

use std::fmt;
use std::sync::Arc;

use datafusion_common::arrow::array::{RecordBatch, UInt64Array};
use datafusion_common::arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{Result, internal_err, plan_err};
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::{
    EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr,
};
use datafusion_physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion_physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties, StatisticsArgs, StatisticsContext,
    execute_stream_partitioned,
};

use crate::scan::show;
use crate::stage::Uncommitted;
use crate::table::Current;

/// Rows that fit one fragment go to one writer, since each writer starts a fragment of its own.
const FRAGMENT_ROWS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct InsertExec {
    table: Current,
    input: Arc<dyn ExecutionPlan>,
    overwrite: bool,
    /// The order that the query gave the rows, which they keep in the table.
    order: Option<LexOrdering>,
    one_writer: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl InsertExec {
    pub(crate) fn try_new(
        table: Current,
        input: Arc<dyn ExecutionPlan>,
        overwrite: bool,
    ) -> Result<Self> {
        if input.boundedness().is_unbounded() {
            return plan_err!("an INSERT commits when its input ends, and this input never does");
        }
        let order = input.output_ordering().cloned();
        let rows = StatisticsContext::new().compute_arc(&input, &StatisticsArgs::new())?.num_rows;
        let is_small = rows.get_value().is_some_and(|&rows| rows <= FRAGMENT_ROWS);
        let count = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(count)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative)
        .with_evaluation_type(EvaluationType::Eager);
        Ok(Self {
            table,
            input,
            overwrite,
            one_writer: is_small || order.is_some(),
            order,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let (base, schema) = (self.table.get(), self.properties.eq_properties.schema().clone());
        let inputs = execute_stream_partitioned(self.input, context)?;
        let written = Uncommitted::write(&base, inputs, self.overwrite).await?;
        let (rows, fragments) = (written.rows(), written.fragments());
        if rows > 0 || self.overwrite {
            self.table.advance(written.commit(&base, self.overwrite).await?);
        }
        MetricBuilder::new(&self.metrics).global_counter("rows_written").add(rows as usize);
        MetricBuilder::new(&self.metrics).global_counter("fragments_written").add(fragments);
        Ok(RecordBatch::try_new(schema, vec![Arc::new(UInt64Array::from(vec![rows]))])?)
    }
}

impl DisplayAs for InsertExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = [
            ("table", self.table.get().store().to_string()),
            ("mode", if self.overwrite { "overwrite" } else { "append" }.to_owned()),
            ("writers", self.input.output_partitioning().partition_count().to_string()),
        ];
        show(self.name(), &details, format, f)
    }
}

impl ExecutionPlan for InsertExec {
    fn name(&self) -> &str {
        "LanceInsertExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Ok([input]) = <[_; 1]>::try_from(children) else {
            return internal_err!("an INSERT has one input");
        };
        Ok(Arc::new(Self { input, metrics: ExecutionPlanMetricsSet::new(), ..(*self).clone() }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match self.one_writer {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        }])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.order.clone().map(Into::into)]
    }

    /// This keeps a sort by columns that are not inserted, which `order` cannot name.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    /// One writer already encodes on every core, so more would only make smaller fragments.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        index: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if index > 0 {
            return internal_err!("an INSERT has no partition {index}");
        }
        let count = futures::stream::once(self.clone().run(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), count)))
    }
}
