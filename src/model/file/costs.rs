//! The further columns of an MDP file. Any of them may be named as a cost, so what is wrong with one is kept for then.

use super::numbers::Numbers;
use super::sheet::{Cells, Sheet};
use crate::model::costs::Cost;

struct Column {
    place: usize,
    numbers: Numbers,
    /// Its amounts are by row.
    cost: Cost,
    /// The offset of the first row in which it has no number.
    fault: Option<usize>,
}

#[derive(Default)]
pub(super) struct CostColumns(Vec<Column>);

impl CostColumns {
    /// The columns of `sheet` that have a title and are not taken for something else.
    pub fn new(sheet: &Sheet, is_taken: impl Fn(usize) -> bool) -> Self {
        let is_free = |&place: &usize| !(is_taken(place) || sheet.names[place].is_empty() || sheet.is_index(place));
        let column = |place: usize| {
            let cost = Cost { name: sheet.titles[place].clone(), amounts: Ok(Vec::new()) };
            Column { place, numbers: sheet.numbers(), cost, fault: None }
        };
        Self((0..sheet.names.len()).filter(is_free).map(column).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn read(&mut self, sheet: &Sheet, cells: Cells) {
        for Column { place, numbers, cost: Cost { name, amounts }, fault } in &mut self.0 {
            let Ok(so_far) = amounts else { continue };
            match cells.filled(name, *place).and_then(|cell| numbers.read(name, cell)) {
                Ok(amount) => so_far.push(amount),
                Err(cause) => (*amounts, *fault) = (Err(cause), Some(sheet.offset_of(cells))),
            }
        }
    }

    /// Rules out each column whose decimal mark is in doubt, even beside the `others` of the file's numbers.
    pub fn check_marks(&mut self, sheet: &Sheet, others: &Numbers) {
        for Column { numbers, cost, .. } in self.0.iter_mut().filter(|own| own.cost.amounts.is_ok()) {
            numbers.learn_from(others);
            if let Err(cause) = sheet.check_marks(numbers) {
                cost.amounts = Err(cause.trim_start_matches(", ").into());
            }
        }
    }

    pub fn append(&mut self, later: Self) {
        if self.is_empty() {
            return *self = later;
        }
        for (own, later) in self.0.iter_mut().zip(later.0) {
            match (&mut own.cost.amounts, later.cost.amounts) {
                (Ok(amounts), Ok(more)) => amounts.extend(more),
                (Ok(_), failed) => (own.cost.amounts, own.fault) = (failed, later.fault),
                (Err(_), _) => {}
            }
        }
    }

    /// Adds its line to each fault, once all parts are in. A column of text has a fault in every part.
    pub fn locate_faults(&mut self, sheet: &Sheet) {
        for Column { cost, fault, .. } in &mut self.0 {
            if let (Err(cause), Some(offset)) = (&mut cost.amounts, *fault) {
                *cause = format!("line {}: {cause}", sheet.line_of(offset));
            }
        }
    }

    /// The costs of a model whose outcomes come from these `rows`.
    pub fn of_rows(&self, rows: &[u32]) -> Vec<Cost> {
        let picked = |amounts: &Vec<f64>| rows.iter().map(|&row| amounts[row as usize]).collect();
        let cost = |Column { cost: Cost { name, amounts }, .. }: &Column| Cost {
            name: name.clone(),
            amounts: amounts.as_ref().map(picked).map_err(String::clone),
        };
        self.0.iter().map(cost).collect()
    }
}
