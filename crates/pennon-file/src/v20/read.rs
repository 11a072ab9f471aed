//! Reads all levels of a field side by side, so that each round asks for everything it can.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::{DataType, Fields};
use pennon_encoding::v20::{ArrayBuilder, Extents};
use pennon_format::{ByteRange, Error, Fetched, Result, Step};

use super::Plan;
use super::column_read::ColumnRead;
use crate::FileReader;

/// The read of one level. Each variant but the last waits for bytes or for the levels below it.
pub(crate) enum Read<'a> {
    /// The offsets of text.
    Ends(ColumnRead<'a>, ArrayBuilder<'a>),
    Values(ColumnRead<'a>, ArrayBuilder<'a>),
    Struct(&'a Fields, Vec<Read<'a>>),
    /// The offsets of lists of this type, whose items have this plan.
    Lists(ColumnRead<'a>, &'a DataType, &'a Plan),
    Items(Extents, &'a DataType, Box<Read<'a>>),
    Done(ArrayRef),
}

/// The levels ask, and later take their answers, in depth-first order.
struct Round<'a, 'f> {
    reader: &'a FileReader,
    inbox: &'f [Fetched<'f>],
    need: Vec<ByteRange>,
}

impl<'a> Read<'a> {
    /// Starts to read `rows`, which ascend within the file. Returns what is left to do, and the
    /// first step.
    pub(crate) fn start(
        reader: &'a FileReader,
        plan: &'a Plan,
        rows: &[Range<u64>],
        length: u64,
    ) -> Result<(Self, Step<ArrayRef>)> {
        let mut round = Round { reader, inbox: &[], need: Vec::new() };
        Ok(round.start(plan, rows, length)?.with_step(round.need))
    }

    /// Goes on with the bytes that the last step asked for.
    pub(crate) fn resume(
        self,
        reader: &'a FileReader,
        fetched: &[Fetched<'_>],
    ) -> Result<(Self, Step<ArrayRef>)> {
        let mut round = Round { reader, inbox: fetched, need: Vec::new() };
        Ok(round.resume(self)?.with_step(round.need))
    }

    fn with_step(self, need: Vec<ByteRange>) -> (Self, Step<ArrayRef>) {
        let step = self.array().map_or(Step::Need(need), Step::Done);
        (self, step)
    }

    fn array(&self) -> Option<ArrayRef> {
        match self {
            Self::Done(array) => Some(array.clone()),
            _ => None,
        }
    }
}

impl<'a> Round<'a, '_> {
    fn start(&mut self, plan: &'a Plan, entries: &[Range<u64>], total: u64) -> Result<Read<'a>> {
        match plan {
            Plan::Struct { fields, members } => {
                let members = members.iter().map(|member| self.start(member, entries, total));
                join_members(fields, members.collect::<Result<_>>()?)
            }
            Plan::List { column, data_type, item } => {
                let column = ColumnRead::new(self.reader, *column, data_type, entries, total)?;
                self.ask_extents(column, |column| Read::Lists(column, data_type, item))
            }
            Plan::Leaf { column, data_type } => {
                let column = ColumnRead::new(self.reader, *column, data_type, entries, total)?;
                let count = entries.iter().map(|entries| entries.end - entries.start).sum();
                let builder = ArrayBuilder::new(data_type, count)?;
                if column.has_extents() {
                    self.ask_extents(column, |column| Read::Ends(column, builder))
                } else {
                    self.ask_values(column, builder)
                }
            }
        }
    }

    fn ask_extents(
        &mut self,
        mut column: ColumnRead<'a>,
        waiting: impl FnOnce(ColumnRead<'a>) -> Read<'a>,
    ) -> Result<Read<'a>> {
        let before = self.need.len();
        column.ask(&mut self.need, |visit, entries, wanted| {
            visit.array.layout.want_extents(entries, wanted);
            Ok(())
        })?;
        self.wait(waiting(column), before)
    }

    fn ask_values(
        &mut self,
        mut column: ColumnRead<'a>,
        builder: ArrayBuilder<'a>,
    ) -> Result<Read<'a>> {
        let before = self.need.len();
        column.ask(&mut self.need, |visit, entries, wanted| {
            builder.want(&visit.array.layout, entries, visit.extents.as_ref(), wanted)
        })?;
        self.wait(Read::Values(column, builder), before)
    }

    /// A read that has asked for nothing since `before` goes on at once.
    fn wait(&mut self, read: Read<'a>, before: usize) -> Result<Read<'a>> {
        if self.need.len() > before { Ok(read) } else { self.resume(read) }
    }

    fn resume(&mut self, read: Read<'a>) -> Result<Read<'a>> {
        match read {
            Read::Ends(mut column, builder) => {
                column.receive(&mut self.inbox, |visit, entries, supply| {
                    let layout = &visit.array.layout;
                    if layout.has_extents() {
                        visit
                            .extents
                            .insert(Extents::default())
                            .append(layout, entries, 0, supply)?;
                    }
                    Ok(())
                })?;
                self.ask_values(column, builder)
            }
            Read::Values(mut column, mut builder) => {
                column.receive(&mut self.inbox, |visit, entries, supply| {
                    builder.append(&visit.array.layout, entries, visit.extents.take(), supply)
                })?;
                let blame = |error: Error| error.within(format_args!("column {}", column.number));
                builder.finish().map(Read::Done).map_err(blame)
            }
            Read::Struct(fields, members) => {
                let members = members.into_iter().map(|member| self.resume(member));
                join_members(fields, members.collect::<Result<_>>()?)
            }
            Read::Lists(mut column, data_type, item) => {
                let mut extents = Extents::default();
                column.receive(&mut self.inbox, |visit, entries, supply| {
                    let layout = &visit.array.layout;
                    layout.list_items().ok_or_else(|| Error::corrupt("it holds no lists"))?;
                    extents.append(layout, entries, visit.array.first_item, supply)
                })?;
                let items = self.start(item, extents.spans(), column.column.items)?;
                join_items(extents, data_type, items)
            }
            Read::Items(extents, data_type, items) => {
                join_items(extents, data_type, self.resume(*items)?)
            }
            done @ Read::Done(_) => Ok(done),
        }
    }
}

fn join_members<'a>(fields: &'a Fields, members: Vec<Read<'a>>) -> Result<Read<'a>> {
    let Some(arrays) = members.iter().map(Read::array).collect() else {
        return Ok(Read::Struct(fields, members));
    };
    let array = StructArray::try_new(fields.clone(), arrays, None).map_err(Error::corrupt)?;
    Ok(Read::Done(Arc::new(array)))
}

fn join_items<'a>(extents: Extents, data_type: &'a DataType, items: Read<'a>) -> Result<Read<'a>> {
    match items {
        Read::Done(items) => extents.into_lists(data_type, items).map(Read::Done),
        items => Ok(Read::Items(extents, data_type, Box::new(items))),
    }
}
