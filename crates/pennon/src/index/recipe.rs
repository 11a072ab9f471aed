//! Settles all that the segments of one build have in common.

use arrow_schema::DataType;
use pennon_format::{FieldId, FragmentId};
use pennon_index::scalar::ScalarParams;
use pennon_index::{IdDomain, IndexKind, Params, StoredFile};
use pennon_table::IndexEntry;
use uuid::Uuid;

use super::column::{column_type, misfit};
use super::{Catalog, Index, IndexSegment, IndexSpec, Segment};
use crate::columns::find;
use crate::{Dataset, Error, Result};

/// What to build, with nothing left open. Its kind knows its `index_version`.
#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub(super) name: String,
    pub(super) field: FieldId,
    pub(crate) params: Params,
    pub(super) details: Vec<u8>,
    pub(super) index_version: i32,
}

/// How a build stands to an existing index of its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It takes its place, and nothing from it.
    Successor,
    /// It adds to it, and must agree with it.
    Addition,
    /// The commit will tell. It follows the index in whatever the caller leaves open.
    Either,
}

impl Recipe {
    /// For the index `name`, which may not exist yet.
    pub(super) async fn settle(
        dataset: &Dataset,
        spec: &IndexSpec,
        name: String,
        role: Role,
    ) -> Result<Self> {
        let (catalog, field) = (dataset.catalog().await?, find(dataset, &spec.column)?.1.id);
        check_name(&name)?;
        let existing = catalog.index(&name);
        if existing.is_some_and(|index| index.field != Some(field)) {
            return Err(Error::invalid(format_args!(
                "the index {name:?} already exists with different fields, not on {:?}; \
                 drop it, or choose another name",
                spec.column
            )));
        }
        if let Some(why) = misfit(&dataset.manifest().schema().fields, field, spec.kind) {
            return Err(Error::invalid(format_args!("column {:?}: {why}", spec.column)));
        }
        let model =
            match existing.filter(|it| role != Role::Successor && it.kind == Some(spec.kind)) {
                None => None,
                Some(index) => match Self::of_index(index).await {
                    Err(Error::Unsupported { .. }) if role == Role::Either => None,
                    model => Some(model?),
                },
            };
        let params = params(spec, model.as_ref().map(|model| &model.params))?;
        let column = column_type(dataset, field)?;
        params.check(&column).map_err(|error| match error {
            pennon_index::Error::Format { source } => {
                source.within(format_args!("column {:?}", spec.column)).into()
            }
            other => Error::from(other),
        })?;
        let domain = match spec.addresses.filter(|_| dataset.has_stable_row_ids()) {
            Some(true) => IdDomain::Address,
            Some(false) => IdDomain::RowId,
            None if spec.kind == IndexKind::ZoneMap => IdDomain::Address,
            None => model.as_ref().map_or(IdDomain::RowId, Self::domain),
        };
        let recipe = Self::new(name, field, params, domain)?;
        match model.filter(|_| spec.kind == IndexKind::Inverted) {
            Some(model) if model.params == recipe.params => Ok(model),
            // A commit compares only the details, which lack some of the settings.
            Some(_) if role == Role::Addition => Err(Error::invalid(format_args!(
                "the index {:?} has other text settings; leave them out, or build it again whole",
                recipe.name
            ))),
            _ => Ok(recipe),
        }
    }

    fn new(name: String, field: FieldId, params: Params, domain: IdDomain) -> Result<Self> {
        let kind = params.kind();
        let Some(mut index_version) = kind.version(domain) else {
            let how = if domain == IdDomain::Address { "never" } else { "always" };
            return Err(Error::invalid(format_args!("{kind} {how} holds addresses")));
        };
        if let Params::Text(settings) = &params {
            index_version = settings.index_version() as i32;
        }
        Ok(Self { name, field, details: params.details(), params, index_version })
    }

    /// For more segments of `index`, or for those that replace some.
    pub(crate) async fn of_index(index: &Index) -> Result<Self> {
        let (kind, field) = Self::subject_of(index)?;
        let latest = &index.segments[index.segments.len() - 1];
        Self::of_segment(kind, field, latest)
            .await
            .map_err(|error| Index::blame(&index.name, error))
    }

    /// For a new build of `index`, whose files may be damaged. If none gives the settings, the
    /// defaults stand in, unless they could change an answer.
    pub(super) async fn to_rebuild(index: &Index, warnings: &mut Vec<String>) -> Result<Self> {
        let (kind, field) = Self::subject_of(index)?;
        let (name, mut damage) = (&index.name, String::new());
        for segment in index.segments.iter().rev() {
            match Self::of_segment(kind, field, segment).await {
                Err(Error::Corrupt { message } | Error::NotFound { message }) => damage = message,
                recipe => return recipe,
            }
        }
        if kind == IndexKind::Inverted {
            let advice = format!("the text settings of {name:?} are lost; create the index again");
            return Err(Error::corrupt(damage, advice));
        }
        let warning = format!("{name:?} is rebuilt with the default settings: {damage}");
        tracing::warn!("{warning}");
        warnings.push(warning);
        Self::new(name.clone(), field, Params::new(kind), index.segments[0].domain)
    }

    /// The kind and the field of an index that pennon can build on.
    pub(super) fn subject_of(index: &Index) -> Result<(IndexKind, FieldId)> {
        let why = index.unusable.as_deref().or(index.misfit.as_deref());
        index.kind.zip(index.field).filter(|_| why.is_none()).ok_or_else(|| {
            let (name, why) = (&index.name, why.unwrap_or_default());
            Error::unsupported(format_args!("the index {name:?} cannot be built on: {why}"))
        })
    }

    pub(super) async fn of_segment(
        kind: IndexKind,
        field: FieldId,
        segment: &Segment,
    ) -> Result<Self> {
        let (entry, params) = (&segment.entry, Params::of_segment(kind, &segment.folder).await?);
        let mut recipe = Self::new(entry.name().into(), field, params, segment.domain)?;
        // pylance has the segments of a text index agree on these bytes.
        if kind == IndexKind::Inverted && recipe.index_version == entry.index_version() {
            recipe.details = entry.details().into();
        }
        Ok(recipe)
    }

    pub(crate) fn column_type(&self, dataset: &Dataset) -> Result<DataType> {
        column_type(dataset, self.field)
    }

    pub(super) fn domain(&self) -> IdDomain {
        self.params.kind().domain(self.index_version).expect("every recipe is checked")
    }

    /// Describes the segment in the folder of `id`.
    pub(super) fn segment(
        &self,
        id: Uuid,
        read_version: u64,
        fragments: Vec<FragmentId>,
        files: Vec<StoredFile>,
    ) -> IndexSegment {
        let kind = self.params.kind();
        let entry = IndexEntry::new(id, &self.name, self.field, read_version)
            .with_details(kind.type_url(), &self.details, self.index_version)
            .with_fragments(&fragments.iter().map(|id| id.0).collect())
            .with_files(files.into_iter().map(|file| (file.name, file.size)));
        IndexSegment { entry, kind, field: self.field, fragments }
    }
}

/// What `spec` sets, and otherwise what `model` has.
fn params(spec: &IndexSpec, model: Option<&Params>) -> Result<Params> {
    let kind = spec.kind;
    match (&spec.text, spec.zone_rows) {
        (None, None) => Ok(model.cloned().unwrap_or_else(|| Params::new(kind))),
        (Some(_), _) if kind != IndexKind::Inverted => {
            Err(Error::invalid(format_args!("{kind} has no text settings")))
        }
        (_, Some(_)) if kind == IndexKind::Inverted => {
            Err(Error::invalid(format_args!("{kind} has no pages or zones")))
        }
        (Some(settings), _) => {
            let mut settings = settings.clone();
            if let Some(Params::Text(model)) = model
                && settings.block_size == model.block_size
                && settings.format_version.is_none_or(|format| format == model.index_version())
            {
                settings.format_version = model.format_version;
            }
            Ok(Params::Text(settings))
        }
        (None, Some(rows)) => {
            let too_many = |_| Error::invalid(format_args!("a zone cannot have {rows} rows"));
            let rows = rows.try_into().map_err(too_many)?;
            Ok(Params::Scalar(ScalarParams::new(kind).with_zone_rows(rows)?))
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with("__lance_") {
        return Err(Error::invalid(format_args!("an index cannot have the name {name:?}")));
    }
    Ok(())
}

/// The index of this name, or an error that lists those there are.
pub(crate) fn named<'a>(dataset: &Dataset, catalog: &'a Catalog, name: &str) -> Result<&'a Index> {
    catalog.index(name).ok_or_else(|| {
        let (table, all) = (dataset.store(), catalog.indexes.iter().map(|index| &index.name));
        let message =
            format!("{table}: index {name:?} not found; it has {:?}", Vec::from_iter(all));
        Error::NotFound { message }
    })
}
