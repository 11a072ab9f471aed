//! The text of each row of a column.

use arrow_array::cast::AsArray;
use arrow_array::{Array, GenericListArray, OffsetSizeTrait};
use arrow_schema::DataType;
use pennon_format::{Error, Result};

/// Whether a column of this type can be searched: strings, or lists of them.
pub(crate) fn is_text(data_type: &DataType) -> bool {
    let is_string = |t: &_| matches!(t, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => is_string(item.data_type()),
        other => is_string(other),
    }
}

/// Calls `document` with the index and the text of each row, but for null strings.
///
/// The text of a list is its items that are not null, joined by spaces. That of a null list is
/// empty, as in pylance, which matters because the `raw` tokenizer makes a token even of that.
pub(crate) fn for_each_document(
    column: &dyn Array,
    mut document: impl FnMut(usize, &str),
) -> Result<()> {
    match column.data_type() {
        DataType::List(_) => joined(column.as_list::<i32>(), &mut document),
        DataType::LargeList(_) => joined(column.as_list::<i64>(), &mut document),
        _ => {
            let text = strings(column)?;
            (0..column.len())
                .filter(|&row| column.is_valid(row))
                .for_each(|r| document(r, text(r)));
            Ok(())
        }
    }
}

fn joined<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    document: &mut dyn FnMut(usize, &str),
) -> Result<()> {
    let (items, mut text) = (lists.values(), String::new());
    let item_text = strings(items)?;
    for (row, ends) in lists.offsets().windows(2).enumerate() {
        text.clear();
        let own = if lists.is_valid(row) { ends[0].as_usize()..ends[1].as_usize() } else { 0..0 };
        for item in own.filter(|&item| items.is_valid(item)) {
            text.extend([item_text(item), " "]);
        }
        text.pop();
        document(row, &text);
    }
    Ok(())
}

fn strings<'a>(array: &'a dyn Array) -> Result<Box<dyn Fn(usize) -> &'a str + 'a>> {
    if let Some(array) = array.as_string_opt::<i32>() {
        Ok(Box::new(|row| array.value(row)))
    } else if let Some(array) = array.as_string_opt::<i64>() {
        Ok(Box::new(|row| array.value(row)))
    } else if let Some(array) = array.as_string_view_opt() {
        Ok(Box::new(|row| array.value(row)))
    } else {
        let found = array.data_type();
        Err(Error::invalid(format_args!("full text needs strings or lists of them, not {found}")))
    }
}
