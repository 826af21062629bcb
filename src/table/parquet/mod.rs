//! Parquet. A table holds the same cells here as in CSV, so each form can be made from the other.

mod read;
mod spool;
mod write;

use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::Field;
pub(crate) use read::StoredFile;
pub(crate) use spool::Spool;

use super::Text;

/// Converts a file from any program, whatever its types. It goes row by row, which is slow.
pub(crate) fn to_csv(parquet: impl ChunkReader + 'static) -> Result<String> {
    let (reader, mut text) = (SerializedFileReader::new(parquet)?, Text::default());
    text.line(reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name()));
    for row in reader.get_row_iter(None)? {
        for (_, field) in row?.get_column_iter() {
            match field {
                Field::Null => text.empty(),
                Field::Double(x) if !x.is_infinite() => text.real(*x),
                Field::Long(n) => text.whole(*n),
                Field::Str(name) => text.name(name),
                other => text.cell(&other.to_string()),
            };
        }
        text.end_line();
    }
    Ok(text.0)
}
