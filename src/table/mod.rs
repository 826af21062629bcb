//! Tables as CSV text, as typed columns in memory, and as Parquet.

mod builder;
mod frame;
pub(crate) mod parquet;
mod read;
mod sink;
mod text;

pub(crate) use builder::FrameBuilder;
pub use frame::{Cells, Column, Frame};
pub(crate) use frame::{Kind, Schema};
pub(crate) use read::read_csv;
pub(crate) use sink::{Part, Sink, Storage};
pub(crate) use text::{Text, is_zero_padded, push_number, unguarded};

/// How many parts of a table to work on at once: enough to keep the threads busy, and few enough to hold in memory.
pub(crate) fn parts_at_once() -> usize {
    (4 * rayon::current_num_threads()).min(64)
}
