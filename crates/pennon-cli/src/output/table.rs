//! Rows in aligned columns, for a person to read.
//!
//! Rows are measured a block at a time. If a block needs other widths than the one before, the
//! header is shown again.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use console::Style;

use super::{Sink, columns};
use crate::error::Result;
use crate::layout::{self, Cell, GAP, Slot};
use crate::terminal::{self, counted, say};

const BLOCK_ROWS: usize = 1000;
/// Where nothing says how wide the output is, cells are cut to this. The longest decimal fits.
const USUAL_CELL: usize = 80;
/// Columns are left out before text and names are cut to less than this.
const LEAST_TEXT: usize = 16;

pub(crate) struct Table<W> {
    out: W,
    columns: Vec<Column>,
    /// The most that a line takes.
    room: usize,
    /// The most that a cell takes.
    cell_room: usize,
    held: Vec<Vec<Cell>>,
    /// That of the last header.
    shown: Option<Layout>,
}

struct Column {
    name: Cell,
    kind: Cell,
    is_number: bool,
    /// Whether a part of a value is of no use.
    is_atom: bool,
    widest_value: usize,
}

#[derive(PartialEq)]
struct Layout {
    /// Which column is at each place. `None` stands for those that are left out.
    places: Vec<Option<usize>>,
    slots: Vec<Slot>,
}

impl<W: Write> Table<W> {
    /// A table that fits the terminal, or if it `is_wide` shows everything.
    pub fn new(out: W, schema: &Schema, is_wide: bool) -> Self {
        let (room, cell_room) = match terminal::width() {
            _ if is_wide => (usize::MAX, usize::MAX),
            Some(width) => (width, width),
            None => (usize::MAX, USUAL_CELL),
        };
        let columns = schema.fields().iter().map(|field| Column::new(field)).collect();
        Self { out, columns, room, cell_room, held: Vec::new(), shown: None }
    }

    fn layout(&self) -> Layout {
        let least = |place: &Option<usize>| {
            place.map_or(1, |at| self.columns[at].least().min(self.cell_room))
        };
        let wanted = |place: &Option<usize>| {
            place.map_or(1, |at| self.columns[at].wanted().min(self.cell_room))
        };
        let count = self.columns.len();
        let mut places: Vec<_> = (0..count).map(Some).collect();
        let needed = places.iter().map(|place| least(place) + GAP).sum::<usize>();
        if count > 1 && needed - GAP > self.room {
            // The first column, and then from each end in turn while there is room.
            let (mut left, mut right, mut used) = (1, count, least(&Some(0)) + GAP + 1);
            while left + 1 < right {
                let is_left = left <= count - right;
                used += least(&Some(if is_left { left } else { right - 1 })) + GAP;
                match is_left {
                    _ if used > self.room => break,
                    true => left += 1,
                    false => right -= 1,
                }
            }
            places.splice(left..right, [None]);
        }
        let wanted: Vec<_> = places.iter().map(wanted).collect();
        let mut least: Vec<_> = places.iter().map(least).collect();
        if let [_, None] = places[..] {
            least[0] = 1;
        }
        let slot = |(place, width): (&Option<usize>, _)| Slot {
            width,
            is_right: place.is_some_and(|at| self.columns[at].is_number),
        };
        let slots = places.iter().zip(layout::fit(&wanted, &least, self.room)).map(slot).collect();
        Layout { places, slots }
    }

    fn release(&mut self) -> Result {
        let (layout, gap) = (self.layout(), Cell::styled("…", Style::new().dim()));
        let line = |cells: &[Cell]| {
            let cells = layout.places.iter().map(|place| place.map_or(&gap, |at| &cells[at]));
            layout::line(cells, &layout.slots)
        };
        if self.shown.as_ref() != Some(&layout) {
            let (names, kinds): (Vec<_>, Vec<_>) =
                self.columns.iter().map(|each| (each.name.clone(), each.kind.clone())).unzip();
            let above = if self.shown.is_some() { "\n" } else { "" };
            let rule = layout::rule(&layout.slots);
            writeln!(self.out, "{above}{}\n{}\n{rule}", line(&names), line(&kinds))?;
        }
        self.held.drain(..).try_for_each(|row| writeln!(self.out, "{}", line(&row)))?;
        self.shown = Some(layout);
        Ok(self.out.flush()?)
    }
}

impl<W: Write> Sink for Table<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result {
        let (arrays, mut text) = (columns(batch)?, String::new());
        // More than this cannot show, however many marks its letters have.
        let most_bytes = self.cell_room.saturating_mul(64);
        for row in 0..batch.num_rows() {
            let mut line = Vec::with_capacity(arrays.len());
            for ((_, cells), column) in arrays.iter().zip(&mut self.columns) {
                text.clear();
                cells.text(row, &mut text)?;
                if text.len() > most_bytes {
                    text.replace_range(text.floor_char_boundary(most_bytes).., "…");
                }
                let is_null = cells.is_null(row);
                let cell =
                    if is_null { Cell::styled("NULL", Style::new().dim()) } else { (&text).into() };
                column.widest_value = column.widest_value.max(cell.width());
                line.push(cell);
            }
            self.held.push(line);
            if self.held.len() == BLOCK_ROWS {
                self.release()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.release()?;
        let shown = self.shown.iter().flat_map(|layout| &layout.places).flatten().count();
        if shown < self.columns.len() {
            let all = counted(self.columns.len() as u64, "column");
            say(format_args!("note: {shown} of {all} fit; see --columns and --wide"));
        }
        Ok(())
    }
}

impl Column {
    fn new(field: &Field) -> Self {
        let values = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        let is_json = field.extension_type_name() == Some("arrow.json");
        let kind = if is_json { "json".into() } else { type_name(values) };
        Self {
            name: Cell::styled(field.name(), Style::new().bold()),
            kind: Cell::styled(kind, Style::new().dim()),
            is_number: values.is_numeric(),
            is_atom: values.is_primitive(),
            widest_value: 0,
        }
    }

    fn wanted(&self) -> usize {
        self.widest_value.max(self.name.width()).max(self.kind.width())
    }

    fn least(&self) -> usize {
        self.wanted().min(LEAST_TEXT).max(if self.is_atom { self.widest_value } else { 0 })
    }
}

/// A name that is short enough for a header. `info` has the whole type.
fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Boolean => "bool".into(),
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary".into(),
        Date32 | Date64 => "date".into(),
        Time32(_) | Time64(_) => "time".into(),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => format!("decimal({digits},{scale})"),
        Dictionary(_, values) => type_name(values),
        List(item) | LargeList(item) => format!("{}[]", type_name(item.data_type())),
        FixedSizeList(item, size) => format!("{}[{size}]", type_name(item.data_type())),
        other => other.to_string().split('(').next().unwrap_or_default().to_lowercase(),
    }
}
