//! From solutions to rows, and from rows to the tables, the summary and the folder that holds them.

mod folder;
mod manifest;
mod row;
mod summary;
mod tables;

pub(crate) use folder::Folder;
pub(crate) use manifest::Manifest;
pub(crate) use row::judge;
pub use row::{Row, Rows};
pub use summary::Summary;
pub(crate) use tables::{Table, export};
