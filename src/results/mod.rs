//! From solutions to rows, from rows to tables, and the folder or the memory that holds those.

mod batch;
mod checksum;
mod export;
mod folder;
mod integrity;
mod layout;
mod manifest;
mod memory;
mod merge;
mod partial;
mod records;
mod reuse;
mod row;
mod schema;
mod stats;
mod stored;
mod summary;

pub(crate) use batch::Batch;
pub(crate) use export::export;
pub(crate) use folder::{Folder, write_whole};
pub(crate) use layout::{Layout, write_policy};
pub(crate) use manifest::Manifest;
pub use memory::Tables;
pub use merge::merge;
pub(crate) use reuse::Reuse;
pub(crate) use row::evaluate;
pub use row::{Row, Rows};
pub use schema::Table;
pub(crate) use schema::is_extra;
pub(crate) use stored::STUDY;
pub use stored::Stored;
pub use summary::Summary;
pub(crate) use summary::{aligned, rounded};
