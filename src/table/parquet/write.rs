//! Encoding typed columns as Parquet.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ConvertedType, Encoding, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type};

use crate::parallel;
use crate::table::{Cells, Column, Frame, Kind, Schema};

/// Starts a Parquet file. Every column can have empty cells.
pub(super) fn file_writer<W: Write + Send>(out: W, schema: &Schema) -> Result<SerializedFileWriter<W>> {
    let field = |(name, kind): &(String, Kind)| {
        let (physical, meaning) = match kind {
            Kind::Real | Kind::RealOrText => (Physical::DOUBLE, ConvertedType::NONE),
            Kind::Integer | Kind::IntegerOrText => (Physical::INT64, ConvertedType::NONE),
            Kind::Unsigned => (Physical::INT64, ConvertedType::UINT_64),
            Kind::Flag => (Physical::BOOLEAN, ConvertedType::NONE),
            Kind::Text | Kind::Skipped => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
        };
        let field = Type::primitive_type_builder(name, physical).with_converted_type(meaning);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let table = Type::group_type_builder("table").with_fields(schema.iter().map(field).collect::<Result<_>>()?);
    SerializedFileWriter::new(out, table.build()?.into(), Default::default())
}

/// A Parquet file whose one row group holds `frame`. Its bytes depend only on the frame's cells and types.
pub(super) fn encode(frame: &Frame) -> Result<Vec<u8>> {
    let mut file = file_writer(Vec::new(), &frame.schema())?;
    let columns = frame.columns.iter().zip(file.schema_descr().columns());
    let chunks = parallel::try_map(columns, |((_, column), described)| encode_column(column, described))?;
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))?;
    group.close()?;
    file.into_inner()
}

/// Integers are mostly runs, states and steps, which count up. Their differences are smaller and quicker to write than
/// a dictionary. Other columns have a dictionary, which halves a table of Q and takes no longer than plain numbers do.
fn properties(column: &Column) -> WriterProperties {
    // A row group is small enough that a reader would gain little from many pages, or from their statistics.
    let common = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(1 << 14)
        .set_data_page_row_count_limit(usize::MAX);
    match column {
        Column::Integer(_) | Column::Unsigned(_) => {
            common.set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED).build()
        }
        _ => common.build(),
    }
}

fn encode_column(column: &Column, described: &ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
    let mut bytes = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut bytes));
    let mut writer = get_column_writer(described.clone(), properties(column).into(), pages);
    match column {
        Column::Real(cells) if !cells.iter().fold(false, |has_empty, x| has_empty | x.is_nan()) => {
            write_full::<DoubleType>(&mut writer, cells)
        }
        Column::Real(cells) => write::<DoubleType>(&mut writer, cells.iter().map(|&x| (!x.is_nan()).then_some(x))),
        Column::Integer(Cells { values, is_empty }) if is_empty.is_empty() => {
            write_full::<Int64Type>(&mut writer, values)
        }
        Column::Integer(cells) => write::<Int64Type>(&mut writer, cells.iter()),
        Column::Unsigned(cells) => write::<Int64Type>(&mut writer, cells.iter().map(|n| n.map(u64::cast_signed))),
        Column::Flag(cells) => write::<BoolType>(&mut writer, cells.iter()),
        Column::Text(texts, codes) => {
            let texts: Vec<_> = texts.iter().map(|text| (!text.is_empty()).then(|| ByteArray::from(&**text))).collect();
            write::<ByteArrayType>(&mut writer, codes.iter().map(|&code| texts[code as usize].clone()))
        }
    }?;
    let chunk = writer.close()?;
    Ok((bytes.into_inner()?.into(), chunk))
}

/// Parquet takes the values that are there, and a *definition level* for each cell that is 0 if it is empty.
fn write<T: DataType>(writer: &mut ColumnWriter, cells: impl ExactSizeIterator<Item = Option<T::T>>) -> Result<usize> {
    let (mut levels, mut values) = (Vec::with_capacity(cells.len()), Vec::with_capacity(cells.len()));
    for cell in cells {
        levels.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    get_typed_column_writer_mut::<T>(writer).write_batch(&values, Some(&levels), None)
}

/// Does the same without a copy, for a column that has no empty cells.
fn write_full<T: DataType>(writer: &mut ColumnWriter, values: &[T::T]) -> Result<usize> {
    get_typed_column_writer_mut::<T>(writer).write_batch(values, Some(&vec![1; values.len()]), None)
}
