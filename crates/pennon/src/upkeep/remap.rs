//! A remap as tasks that run anywhere. A task only names a segment of a version: what goes with it
//! is worked out from that version again, by the worker and by the commit.

use futures::future::BoxFuture;
use prost::Message;
use roaring::RoaringBitmap;

use super::indexes::{Indexes, Job, replacement};
use super::{Maintained, Settings};
use crate::commit::{Change, at};
use crate::index::build::Workshop;
use crate::index::recipe::{Recipe, named};
use crate::index::with_files;
use crate::{Dataset, Error, IndexSegment, Result, setters};

/// It comes last, so a message that is cut short has none.
const MARK: &str = "pennon remap plan 1";

/// The work of a remap. Made by [`RemapIndexes::plan`](super::RemapIndexes::plan).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemapPlan {
    /// The version that it is for.
    pub read_version: u64,
    /// Its tasks, each of which writes one segment.
    pub tasks: Vec<RemapTask>,
    /// The indexes that it leaves alone, and why.
    pub warnings: Vec<String>,
}

/// The remap of a segment, or of several whose rows a rewrite has mixed. It is plain data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemapTask {
    read_version: u64,
    stored: StoredTask,
}

/// Writes one segment when awaited, and commits nothing. Made by [`RemapTask::execute`].
#[derive(Debug)]
#[must_use = "nothing is remapped until this is awaited"]
pub struct ExecuteRemap {
    dataset: Dataset,
    task: RemapTask,
    settings: Settings,
}

/// A task travels as a plan with no other.
#[derive(Message)]
struct StoredPlan {
    #[prost(uint64, tag = "1")]
    read_version: u64,
    #[prost(message, repeated, tag = "2")]
    tasks: Vec<StoredTask>,
    #[prost(string, repeated, tag = "3")]
    warnings: Vec<String>,
    #[prost(string, tag = "15")]
    mark: String,
}

#[derive(Clone, PartialEq, Eq, Message)]
struct StoredTask {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    segment: String,
    #[prost(uint64, tag = "3")]
    rows: u64,
}

impl RemapPlan {
    pub(super) async fn of(base: &Dataset, names: Option<&[String]>) -> Result<Self> {
        let (read_version, mut warnings) = (base.version(), Vec::new());
        let task = |Job { name, refresh, .. }| {
            let segment = refresh.removed().next().map(|entry| entry.uuid()).unwrap_or_default();
            RemapTask {
                read_version,
                stored: StoredTask { name, segment, rows: refresh.rows(base) },
            }
        };
        let tasks = jobs(base, names, &mut warnings).await?.into_iter().map(task).collect();
        Ok(Self { read_version, tasks, warnings })
    }

    /// The plan, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let tasks = self.tasks.iter().map(|task| task.stored.clone()).collect();
        let (read_version, warnings) = (self.read_version, self.warnings.clone());
        StoredPlan { read_version, tasks, warnings, mark: MARK.into() }.encode_to_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let plan = StoredPlan::decode(bytes).ok().filter(|plan| plan.mark == MARK);
        let StoredPlan { read_version, tasks, warnings, .. } =
            plan.ok_or_else(|| Error::invalid("these bytes are no plan or task of a remap"))?;
        let tasks = tasks.into_iter().map(|stored| RemapTask { read_version, stored }).collect();
        Ok(Self { read_version, tasks, warnings })
    }
}

impl RemapTask {
    /// The name of the index.
    pub fn name(&self) -> &str {
        &self.stored.name
    }

    /// The version that it reads.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// The rows of the new segment.
    pub fn rows(&self) -> u64 {
        self.stored.rows
    }

    /// Writes the segment when awaited, and commits nothing. `table` may be at any version.
    pub fn execute(&self, table: &Dataset) -> ExecuteRemap {
        ExecuteRemap { dataset: table.clone(), task: self.clone(), settings: Settings::default() }
    }

    /// The task, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (read_version, tasks) = (self.read_version, vec![self.clone()]);
        RemapPlan { read_version, tasks, warnings: Vec::new() }.to_bytes()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let only = <[Self; 1]>::try_from(RemapPlan::from_bytes(bytes)?.tasks);
        only.map(|[task]| task).map_err(|_| Error::invalid("these bytes are a plan, not a task"))
    }
}

impl ExecuteRemap {
    setters::spilling!(settings.options);
    setters::progress!(settings.reporter);

    async fn run(&self, change: Change) -> Result<IndexSegment> {
        let (base, StoredTask { name, segment, rows }) = (change.base(), &self.task.stored);
        let catalog = base.catalog().await?;
        let index = named(base, &catalog, name)?;
        let Some(place) = index.segments.iter().position(|it| it.entry.uuid() == *segment) else {
            let table = base.store();
            return Err(Error::invalid(format_args!("{table}: the task is for another table")));
        };
        let job = Job::remap(index, Recipe::of_index(index).await?, place);
        let workshop = Workshop::new(&change, &self.settings.options)?;
        let stage = self.settings.reporter.start(job.stage(), *rows);
        let written = job.refresh.run(&workshop, &stage).await;
        change.litter.hand_over(written.map(|(segment, _)| segment)).await
    }
}

impl IntoFuture for ExecuteRemap {
    type Output = Result<IndexSegment>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let base = at(&self.dataset, self.task.read_version).await?;
            Change::once(&base, |change| self.run(change)).await
        })
    }
}

impl Dataset {
    /// Commits the segments of any of one [`RemapPlan`]'s tasks, as one version. Of a task that ran
    /// twice the first result counts, and without a task's result its old segments stay.
    ///
    /// If this fails their files stay, since it may be called again, until a cleanup finds them.
    pub async fn commit_remap(
        &self,
        segments: impl IntoIterator<Item = IndexSegment>,
    ) -> Result<Maintained> {
        let segments = Vec::from_iter(segments);
        let mut done =
            Maintained { dataset: self.clone(), steps: Vec::new(), warnings: Vec::new() };
        let Some(version) = segments.first().map(IndexSegment::read_version) else {
            return Ok(done);
        };
        if segments.iter().any(|segment| segment.read_version() != version) {
            return Err(Error::invalid("the segments are of plans for different versions"));
        }
        let base = at(self, version).await?;
        let jobs = jobs(&base, None, &mut Vec::new()).await?;
        let mut results: Vec<_> =
            jobs.iter().map(|job| (job, job.refresh.coverage(), None)).collect();
        for segment in segments {
            let found = results.iter_mut().find(|(job, fragments, _)| {
                job.name == segment.name() && fragments == segment.fragments()
            });
            let Some((_, _, result)) = found else {
                let id = segment.uuid();
                return Err(Error::invalid(format_args!(
                    "segment {id} is not from a remap's task"
                )));
            };
            result.get_or_insert(segment);
        }
        let (jobs, segments): (Vec<_>, Vec<_>) =
            results.into_iter().filter_map(|(job, _, result)| Some((job, result?))).unzip();
        let added = with_files(&base, segments).await?.into_iter().map(|it| it.entry).collect();
        done.steps.extend(jobs.iter().map(|job| job.step(&base, &job.refresh.forecast(&base))));
        let operation = replacement(jobs, added);
        done.dataset = Change::new(&base)?.commit(operation).await?;
        Ok(done)
    }
}

async fn jobs(
    base: &Dataset,
    names: Option<&[String]>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Job>> {
    let catalog = base.catalog().await?;
    Indexes::of(base, &catalog, &catalog, names).await?.remaps(&RoaringBitmap::new(), warnings)
}
