//! A frame that is put together from parts.

use rustc_hash::FxHashMap;

use super::{Column, Frame, Kind};

/// Enough to keep the threads busy, and few enough to hold in memory.
pub(super) fn parts_at_once() -> usize {
    (4 * rayon::current_num_threads()).min(64)
}

/// The place of each text in a column so far.
#[derive(Clone)]
pub(super) struct Known(FxHashMap<String, u32>);

impl Known {
    /// Of a column that has only the empty text.
    pub fn new() -> Self {
        Self(FxHashMap::from_iter([(String::new(), 0)]))
    }

    /// The place of `text` among the column's `texts`, where it is added if it is new.
    #[inline(always)]
    pub fn place_of(&mut self, text: &str, texts: &mut Vec<String>) -> u32 {
        self.0.get(text).copied().unwrap_or_else(|| {
            texts.push(text.into());
            *self.0.entry(text.into()).or_insert(texts.len() as u32 - 1)
        })
    }
}

pub(super) struct Growing {
    pub frame: Frame,
    /// By column.
    pub known: Vec<Known>,
}

impl Growing {
    /// With the wanted `columns`, and no rows.
    pub fn new(columns: &[(String, Kind)]) -> Self {
        let column = |(name, kind): &(String, Kind)| {
            let cells = match kind {
                Kind::Real | Kind::RealOrText => Column::Real(Vec::new()),
                Kind::Integer | Kind::IntegerOrText => Column::Integer(Vec::new()),
                Kind::Unsigned => Column::Unsigned(Vec::new()),
                Kind::Flag => Column::Flag(Vec::new()),
                Kind::Text => Column::Text(vec![String::new()], Vec::new()),
                Kind::Unwanted => return None,
            };
            Some((name.clone(), cells))
        };
        let known = vec![Known::new(); columns.len()];
        Self { frame: Frame { columns: columns.iter().filter_map(column).collect(), rows: 0 }, known }
    }

    /// Adds the rows of a `later` part.
    pub fn append(&mut self, later: Frame) {
        self.frame.rows += later.rows;
        for (((_, column), known), (_, later)) in self.frame.columns.iter_mut().zip(&mut self.known).zip(later.columns)
        {
            match (column, later) {
                (Column::Real(cells), Column::Real(later)) => cells.extend(later),
                (Column::Integer(cells), Column::Integer(later)) => cells.extend(later),
                (Column::Unsigned(cells), Column::Unsigned(later)) => cells.extend(later),
                (Column::Flag(cells), Column::Flag(later)) => cells.extend(later),
                (Column::Text(texts, places), Column::Text(later_texts, later)) => {
                    let renamed: Vec<_> = later_texts.iter().map(|text| known.place_of(text, texts)).collect();
                    places.extend(later.into_iter().map(|place| renamed[place as usize]));
                }
                _ => unreachable!("all parts are read with the same types"),
            }
        }
    }
}
