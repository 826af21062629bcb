//! From solutions to rows, from rows to lines of the tables, and the folder that holds those.

mod checksum;
mod folder;
mod intact;
mod manifest;
mod merge;
mod reuse;
mod row;
mod stored;
mod summary;
mod tables;
mod tally;

pub(crate) use folder::{Folder, write_whole};
pub(crate) use manifest::Manifest;
pub use merge::merge;
pub(crate) use reuse::Reuse;
pub(crate) use row::judge;
pub use row::{Row, Rows};
pub(crate) use stored::STUDY;
pub use stored::Stored;
pub use summary::Summary;
pub(crate) use summary::{aligned, rounded};
pub use tables::Table;
pub(crate) use tables::{Layout, Lines, export, policy};
