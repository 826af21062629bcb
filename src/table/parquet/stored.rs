//! Reading what [`write`](super::write) wrote, a column at a time, with each row group on any thread.

use std::fs::File;
use std::io::{self, Write};
use std::iter::repeat;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::ReaderProperties;
use parquet::file::reader::RowGroupReader;
use parquet::file::serialized_reader::SerializedRowGroupReader;
use rayon::prelude::*;

use crate::table::growing::{Growing, parts_at_once};
use crate::table::{Column, Frame, Kind, Text};

pub(crate) struct StoredFile<'a> {
    path: &'a Path,
    metadata: ParquetMetaData,
    columns: Vec<(String, Kind)>,
}

impl<'a> StoredFile<'a> {
    /// With the columns that are `wanted`.
    pub fn open(path: &'a Path, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
        let described = metadata.file_metadata().schema_descr().columns().iter();
        let columns = described.map(|column| {
            let kind = match (column.physical_type(), column.converted_type()) {
                _ if !wanted(column.name()) => Kind::Unwanted,
                (Physical::DOUBLE, _) => Kind::Real,
                (Physical::INT64, ConvertedType::UINT_64) => Kind::Unsigned,
                (Physical::INT64, _) => Kind::Integer,
                (Physical::BOOLEAN, _) => Kind::Flag,
                _ => Kind::Text,
            };
            (column.name().to_owned(), kind)
        });
        Ok(Self { path, columns: columns.collect(), metadata })
    }

    /// The rows whose run it is to `keep`, or all if they have none.
    pub fn frame(&self, keep: impl Fn(u64) -> bool + Sync) -> io::Result<Frame> {
        let mut whole = Growing::new(&self.columns);
        self.in_groups(
            keep,
            |group| group,
            |group| {
                whole.append(group);
                Ok(())
            },
        )
        .map(|()| whole.frame)
    }

    pub fn to_csv(&self, mut out: impl Write) -> io::Result<()> {
        let mut header = Text::default();
        header.line(self.columns.iter().map(|(name, _)| name.as_str()));
        out.write_all(header.0.as_bytes())?;
        self.in_groups(|_| true, |group| lines(&group), |text| out.write_all(text.0.as_bytes()))
    }

    fn in_groups<T: Send>(
        &self,
        keep: impl Fn(u64) -> bool + Sync,
        prepare: impl Fn(Frame) -> T + Sync,
        mut take: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let groups: Vec<_> = (0..self.metadata.num_row_groups()).collect();
        for groups in groups.chunks(parts_at_once()) {
            let read = groups.par_iter().map(|&group| self.group(group, &keep).map(&prepare));
            read.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    fn group(&self, index: usize, keep: impl Fn(u64) -> bool) -> Result<Frame> {
        // Handles that are cloned from one share their position, so each thread opens its own.
        let (file, properties) = (Arc::new(File::open(self.path)?), Arc::new(ReaderProperties::builder().build()));
        let (described, pages) = (self.metadata.row_group(index), self.metadata.page_index_for_row_group(index));
        let group = SerializedRowGroupReader::new(file, described, pages, properties)?;
        let (rows, mut part) = (usize::try_from(described.num_rows())?, Growing::new(&self.columns));
        let kept: Vec<_> = match group.get_column_reader(0)? {
            ColumnReader::Int64ColumnReader(runs) if self.columns[0].0 == "run" => {
                cells(runs, rows)?.map(|run| run.is_none_or(|run| keep(run.cast_unsigned()))).collect()
            }
            _ => Vec::new(),
        };
        part.frame.rows = rows - kept.iter().filter(|&&kept| !kept).count();
        if part.frame.rows == 0 {
            return Ok(part.frame);
        }
        let places = (0..self.columns.len()).filter(|&place| self.columns[place].1 != Kind::Unwanted);
        for (place, ((_, column), known)) in places.zip(part.frame.columns.iter_mut().zip(&mut part.known)) {
            macro_rules! read {
                ($reader:ident) => {
                    cells($reader, rows)?
                        .zip(kept.iter().chain(repeat(&true)))
                        .filter_map(|(cell, kept)| kept.then_some(cell))
                };
            }
            match (column, group.get_column_reader(place)?) {
                (Column::Real(own), ColumnReader::DoubleColumnReader(reader)) => {
                    own.extend(read!(reader).map(|cell| cell.unwrap_or(f64::NAN)));
                }
                (Column::Integer(own), ColumnReader::Int64ColumnReader(reader)) => own.extend(read!(reader)),
                (Column::Unsigned(own), ColumnReader::Int64ColumnReader(reader)) => {
                    own.extend(read!(reader).map(|cell| cell.map(i64::cast_unsigned)));
                }
                (Column::Flag(own), ColumnReader::BoolColumnReader(reader)) => own.extend(read!(reader)),
                (Column::Text(texts, places), ColumnReader::ByteArrayColumnReader(reader)) => {
                    for cell in read!(reader) {
                        places.push(known.place_of(cell.as_ref().map_or(Ok(""), |text| text.as_utf8())?, texts));
                    }
                }
                _ => return Err(foreign()),
            }
        }
        Ok(part.frame)
    }
}

fn foreign() -> ParquetError {
    ParquetError::General("its columns are not as risksweep writes them".into())
}

/// The cells of a column with so many `rows`.
fn cells<T: DataType>(mut reader: ColumnReaderImpl<T>, rows: usize) -> Result<impl Iterator<Item = Option<T::T>>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    let (is_whole, mut values) = (levels.len() == rows, values.into_iter());
    let cells = levels.into_iter().map(move |level| if level > 0 { values.next() } else { None });
    is_whole.then_some(cells).ok_or_else(foreign)
}

fn lines(frame: &Frame) -> Text {
    let mut text = Text::default();
    for row in 0..frame.rows {
        for (_, column) in &frame.columns {
            match column {
                Column::Real(cells) => text.real(cells[row]),
                Column::Integer(cells) => match cells[row] {
                    Some(n) => text.whole(n),
                    None => text.empty(),
                },
                Column::Text(texts, places) => text.name(&texts[places[row] as usize]),
                _ => text.cell(&column.text(row)),
            };
        }
        text.end_line();
    }
    text
}
