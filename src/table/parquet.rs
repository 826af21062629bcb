//! Between CSV and Parquet, a row group at a time. Going there and back gives the same bytes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::{Column, Frame, Kind, Text, Typed};

const GROUP_ROWS: usize = 1 << 16;

fn put<T: DataType>(writer: &mut SerializedColumnWriter, cells: impl Iterator<Item = Option<T::T>>) -> Result<usize> {
    let mut levels = Vec::new();
    let values: Vec<_> = cells.inspect(|cell| levels.push(i16::from(cell.is_some()))).flatten().collect();
    writer.typed::<T>().write_batch(&values, Some(&levels), None)
}

/// In place of whatever `out` holds.
pub(crate) fn write(table: &mut Typed<impl Read + Seek + Send>, mut out: &File) -> io::Result<()> {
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
    let mut frame = table.read(GROUP_ROWS, |_| true)?;
    while frame.rows > 0 {
        let (next, written) = rayon::join(|| table.read(GROUP_ROWS, |_| true), || write_group(&mut file, frame));
        frame = next.and_then(|next| Ok(written.map(|()| next)?))?;
    }
    Ok(file.close().map(drop)?)
}

fn write_group(file: &mut SerializedFileWriter<&File>, frame: Frame) -> Result<()> {
    let mut group = file.next_row_group()?;
    for (_, column) in frame.columns {
        let mut writer = group.next_column()?.expect("the schema has each column");
        match column {
            Column::Real(cells) => {
                put::<DoubleType>(&mut writer, cells.into_iter().map(|x| Some(x).filter(|x| !x.is_nan())))
            }
            Column::Integer(cells) => put::<Int64Type>(&mut writer, cells.into_iter()),
            Column::Unsigned(cells) => {
                put::<Int64Type>(&mut writer, cells.into_iter().map(|n| n.map(u64::cast_signed)))
            }
            Column::Flag(cells) => put::<BoolType>(&mut writer, cells.into_iter()),
            Column::Text(texts, places) => {
                let texts: Vec<_> =
                    texts.iter().map(|text| (!text.is_empty()).then(|| ByteArray::from(&**text))).collect();
                put::<ByteArrayType>(&mut writer, places.into_iter().map(|place| texts[place as usize].clone()))
            }
        }?;
        writer.close()?;
    }
    group.close().map(drop)
}

pub(crate) fn to_csv(parquet: impl ChunkReader + 'static, mut out: impl Write) -> io::Result<()> {
    let (reader, mut text) = (SerializedFileReader::new(parquet)?, Text::default());
    text.line(reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name()));
    for row in reader.get_row_iter(None)? {
        for (_, field) in row?.get_column_iter() {
            match field {
                Field::Null => text.empty(),
                Field::Double(x) => text.real(*x),
                Field::Long(n) => text.whole(*n),
                Field::Str(name) => text.name(name),
                other => text.cell(&other.to_string()),
            };
        }
        text.end_line();
        if text.0.len() > 1 << 16 {
            out.write_all(std::mem::take(&mut text.0).as_bytes())?;
        }
    }
    out.write_all(text.0.as_bytes())
}
