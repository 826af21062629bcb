//! Reading the Parquet that this program writes, a column at a time, with each row group on any thread.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::ReaderProperties;
use parquet::file::reader::{ChunkReader, RowGroupReader};
use parquet::file::serialized_reader::SerializedRowGroupReader;

use crate::parallel;
use crate::table::builder::ColumnBuilder;
use crate::table::{Column, Frame, FrameBuilder, Kind, Schema, Sink, Text, parts_at_once};

/// A table in a Parquet file.
pub(crate) struct StoredFile<'a> {
    path: &'a Path,
    metadata: ParquetMetaData,
    schema: Schema,
}

impl<'a> StoredFile<'a> {
    /// Only the columns that are `wanted` will be read.
    pub fn open(path: &'a Path, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
        let mut schema = schema_of(&metadata);
        schema.iter_mut().filter(|(name, _)| !wanted(name)).for_each(|(_, kind)| *kind = Kind::Skipped);
        Ok(Self { path, schema, metadata })
    }

    /// Reads the rows whose run `keep` accepts, or all the rows of a table that has no column `run`.
    pub fn frame(&self, keep: impl Fn(u64) -> bool + Sync) -> io::Result<Frame> {
        let mut table = FrameBuilder::new(&self.schema);
        for groups in self.groups_at_once() {
            let frames = parallel::try_map(groups, |index| self.group(index, &keep))?;
            frames.into_iter().for_each(|frame| table.append(frame));
        }
        table.into_frame()
    }

    pub fn to_csv(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(Text::header(&self.schema).0.as_bytes())?;
        for groups in self.groups_at_once() {
            let texts =
                parallel::try_map(groups, |index| self.group(index, &|_| true).map(|frame| Text::of_frame(&frame)));
            texts?.iter().try_for_each(|text| out.write_all(text.0.as_bytes()))?;
        }
        Ok(())
    }

    fn groups_at_once(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (count, step) = (self.metadata.num_row_groups(), parts_at_once());
        (0..count).step_by(step).map(move |first| first..count.min(first + step))
    }

    fn group(&self, index: usize, keep: &dyn Fn(u64) -> bool) -> Result<Frame> {
        // Handles that are cloned from one share their position, so each thread opens its own.
        read_group(File::open(self.path)?, &self.metadata, index, &self.schema, keep)
    }
}

pub(super) fn schema_of(metadata: &ParquetMetaData) -> Schema {
    let columns = metadata.file_metadata().schema_descr().columns().iter().map(|column| {
        let kind = match (column.physical_type(), column.converted_type()) {
            (Physical::DOUBLE, _) => Kind::Real,
            (Physical::INT64, ConvertedType::UINT_64) => Kind::Unsigned,
            (Physical::INT64, _) => Kind::Integer,
            (Physical::BOOLEAN, _) => Kind::Flag,
            _ => Kind::Text,
        };
        (column.name().to_owned(), kind)
    });
    columns.collect()
}

/// Reads row group `index`, but for the columns that `schema` skips and the runs that `keep` rejects.
pub(super) fn read_group(
    file: impl ChunkReader + 'static,
    metadata: &ParquetMetaData,
    index: usize,
    schema: &Schema,
    keep: &dyn Fn(u64) -> bool,
) -> Result<Frame> {
    let (described, pages) = (metadata.row_group(index), metadata.page_index_for_row_group(index));
    let group =
        SerializedRowGroupReader::new(file.into(), described, pages, Arc::new(ReaderProperties::builder().build()))?;
    let rows = usize::try_from(described.num_rows())?;
    let kept: Vec<_> = match group.get_column_reader(0)? {
        ColumnReader::Int64ColumnReader(runs) if schema[0].0 == "run" => {
            let runs = cells(runs, rows)?.enumerate();
            runs.filter_map(|(row, run)| run.is_none_or(|run| keep(run.cast_unsigned())).then_some(row)).collect()
        }
        _ => (0..rows).collect(),
    };
    if kept.is_empty() {
        return Ok(FrameBuilder::new(schema).into_frame()?);
    }
    let wanted = schema.iter().enumerate().filter(|(_, (_, kind))| *kind != Kind::Skipped);
    let columns =
        wanted.map(|(index, (name, kind))| Ok((name.clone(), column(group.get_column_reader(index)?, *kind, rows)?)));
    let mut frame = Frame { columns: columns.collect::<Result<_>>()?, rows };
    if kept.len() < rows {
        frame.select(&kept);
    }
    Ok(frame)
}

fn column(reader: ColumnReader, kind: Kind, rows: usize) -> Result<Column> {
    Ok(match reader {
        ColumnReader::DoubleColumnReader(reader) => {
            Column::Real(cells(reader, rows)?.map(|cell| cell.unwrap_or(f64::NAN)).collect())
        }
        ColumnReader::Int64ColumnReader(reader) if kind == Kind::Unsigned => {
            Column::Unsigned(cells(reader, rows)?.map(|cell| cell.map(i64::cast_unsigned)).collect())
        }
        ColumnReader::Int64ColumnReader(reader) => Column::Integer(cells(reader, rows)?.collect()),
        ColumnReader::BoolColumnReader(reader) => Column::Flag(cells(reader, rows)?.collect()),
        ColumnReader::ByteArrayColumnReader(reader) => {
            let mut texts = ColumnBuilder::new(Kind::Text);
            for cell in cells(reader, rows)? {
                texts.push_text(cell.as_ref().map_or(Ok(""), |text| text.as_utf8())?);
            }
            texts.column
        }
        _ => return Err(not_ours()),
    })
}

fn not_ours() -> ParquetError {
    ParquetError::General("its columns are not as risksweep writes them".into())
}

/// The cells of a column that should have so many `rows`.
fn cells<T: DataType>(mut reader: ColumnReaderImpl<T>, rows: usize) -> Result<impl Iterator<Item = Option<T::T>>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    let (is_complete, mut values) = (levels.len() == rows, values.into_iter());
    let cells = levels.into_iter().map(move |level| if level > 0 { values.next() } else { None });
    is_complete.then_some(cells).ok_or_else(not_ours)
}
