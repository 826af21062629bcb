//! Tables as CSV text, as typed columns and as Parquet. CSV is the form that the others are made from.

mod frame;
mod growing;
pub(crate) mod parquet;
mod text;
mod typed;

pub(crate) use frame::Kind;
pub use frame::{Column, Frame};
pub(crate) use text::{Text, is_zero_padded, push_number, unguarded};
pub(crate) use typed::Typed;
