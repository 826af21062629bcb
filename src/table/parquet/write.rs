//! From CSV to Parquet, with each row group encoded on any thread.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type};

use crate::table::{Column, Frame, Kind, Typed};

/// The CSV that makes a row group.
const GROUP_BYTES: u64 = 2 << 20;

fn put<T: DataType>(writer: &mut ColumnWriter, cells: impl ExactSizeIterator<Item = Option<T::T>>) -> Result<usize> {
    let (mut levels, mut values) = (Vec::with_capacity(cells.len()), Vec::with_capacity(cells.len()));
    for cell in cells {
        levels.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    get_typed_column_writer_mut::<T>(writer).write_batch(&values, Some(&levels), None)
}

/// In place of whatever `out` holds.
pub(crate) fn write(table: &mut Typed<impl Read + Seek>, mut out: &File) -> io::Result<()> {
    out.set_len(0).and_then(|()| out.rewind())?;
    let field = |(name, kind): &(String, Kind)| {
        let (physical, meaning) = match kind {
            Kind::Real | Kind::RealOrText => (Physical::DOUBLE, ConvertedType::NONE),
            Kind::Integer | Kind::IntegerOrText => (Physical::INT64, ConvertedType::NONE),
            Kind::Unsigned => (Physical::INT64, ConvertedType::UINT_64),
            Kind::Flag => (Physical::BOOLEAN, ConvertedType::NONE),
            Kind::Text | Kind::Unwanted => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
        };
        Type::primitive_type_builder(name, physical)
            .with_converted_type(meaning)
            .with_repetition(Repetition::OPTIONAL)
            .build()
            .map(Arc::new)
    };
    let schema = Type::group_type_builder("table")
        .with_fields(table.columns.iter().map(field).collect::<Result<_>>()?)
        .build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.into())?;
    let (described, properties) = (file.schema_descr().columns().to_vec(), file.properties().clone());
    let encode = |Frame { columns, .. }| {
        let chunks = columns.into_iter().zip(&described).map(|((_, column), own)| encode(column, own, &properties));
        Ok(chunks.collect::<Result<Vec<_>>>()?)
    };
    table.in_parts(
        GROUP_BYTES,
        |_| true,
        encode,
        |chunks| {
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))?;
            Ok(group.close().map(drop)?)
        },
    )?;
    Ok(file.close().map(drop)?)
}

/// A column of a row group.
fn encode(
    column: Column,
    described: &ColumnDescPtr,
    properties: &Arc<WriterProperties>,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut bytes = TrackedWrite::new(Vec::new());
    let mut writer =
        get_column_writer(described.clone(), properties.clone(), Box::new(SerializedPageWriter::new(&mut bytes)));
    match column {
        Column::Real(cells) => {
            put::<DoubleType>(&mut writer, cells.into_iter().map(|x| Some(x).filter(|x| !x.is_nan())))
        }
        Column::Integer(cells) => put::<Int64Type>(&mut writer, cells.into_iter()),
        Column::Unsigned(cells) => put::<Int64Type>(&mut writer, cells.into_iter().map(|n| n.map(u64::cast_signed))),
        Column::Flag(cells) => put::<BoolType>(&mut writer, cells.into_iter()),
        Column::Text(texts, places) => {
            let texts: Vec<_> = texts.iter().map(|text| (!text.is_empty()).then(|| ByteArray::from(&**text))).collect();
            put::<ByteArrayType>(&mut writer, places.into_iter().map(|place| texts[place as usize].clone()))
        }
    }?;
    let chunk = writer.close()?;
    Ok((bytes.into_inner()?.into(), chunk))
}
