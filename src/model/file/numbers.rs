//! Numbers as people write them. Where the comma does not separate cells, it and the point can each be a decimal mark or
//! group thousands.

use std::borrow::Cow;

/// Reads the numbers of a file, and holds them to one mark.
pub(super) struct Numbers {
    /// The decimal mark that mostly goes with the file's delimiter, unless that is the comma and leaves no choice.
    usual_mark: Option<char>,
    mark: Option<char>,
    /// Some number has it where it cannot group thousands.
    is_decimal: bool,
    /// The column and the text of the first number in which it may well.
    grouped: Option<(String, String)>,
}

/// Whether `cell` is like `12,000`.
fn may_be_grouped(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['-', '−', '+']);
    digits.split_once(['.', ',']).is_some_and(|(head, tail)| {
        let is_head = (1..=3).contains(&head.len()) && !head.starts_with('0');
        is_head && tail.len() == 3 && head.bytes().chain(tail.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

impl Numbers {
    pub fn new(delimiter: u8) -> Self {
        let usual_mark = (delimiter != b',').then_some(if delimiter == b';' { ',' } else { '.' });
        Self { usual_mark, mark: None, is_decimal: false, grouped: None }
    }

    #[inline(always)]
    pub fn read(&mut self, column: &str, cell: &str) -> Result<f64, String> {
        self.read_if(column, cell, f64::is_finite)
    }

    /// It may be −∞, which forbids an action.
    #[inline(always)]
    pub fn reward(&mut self, cell: &str) -> Result<f64, String> {
        self.read_if("reward", cell, |reward| reward < f64::INFINITY)
    }

    #[inline(always)]
    fn read_if(&mut self, column: &str, cell: &str, is_valid: fn(f64) -> bool) -> Result<f64, String> {
        if self.usual_mark.is_none()
            && let Ok(number) = cell.parse()
            && is_valid(number)
        {
            return Ok(number);
        }
        self.read_with_marks(column, cell)?.filter(|&number| is_valid(number)).ok_or_else(|| {
            let example = if column == "probability" { "0.25" } else { "-1234.5" };
            format!("{column} '{cell}' is not a finite number; write it like {example}")
        })
    }

    fn read_with_marks(&mut self, column: &str, cell: &str) -> Result<Option<f64>, String> {
        if let Some((usual, mark)) = self.usual_mark.zip(cell.chars().find(|&c| c == '.' || c == ',')) {
            if *self.mark.get_or_insert(mark) != mark {
                return Err(format!(
                    "{column} '{cell}' has another decimal mark than earlier numbers; use one, and no grouping"
                ));
            }
            self.is_decimal = self.is_decimal || column == "probability" || !may_be_grouped(cell);
            // Few programs end a fraction with a zero, but round thousands do end so.
            if !self.is_decimal && (mark != usual || cell.ends_with('0')) {
                self.grouped.get_or_insert_with(|| (column.into(), cell.into()));
            }
        }
        let comma = if self.usual_mark.is_some() { "." } else { "," };
        Ok(cell.parse().or_else(|_| cell.replace('−', "-").replace('∞', "inf").replace(',', comma).parse()).ok())
    }

    /// A cell that none of the numbers so far settles, and the message for it.
    pub fn ambiguity(&self) -> Option<(&str, String)> {
        let (column, cell) = self.grouped.as_ref().filter(|_| !self.is_decimal)?;
        let whole = cell.replace(['.', ','], "");
        let cause = format!(
            "{column} '{cell}' may have decimals or group thousands; write it as {cell}0 if it has decimals, or else \
             write every number without grouping, as in {whole}"
        );
        Some((cell, cause))
    }

    /// Takes it as settled that the mark is a decimal one, if the `others` have the same one and show that.
    pub fn learn_from(&mut self, others: &Self) {
        self.is_decimal |= others.is_decimal && others.mark == self.mark;
    }

    /// A state's or an action's label, with a decimal point if it is a number.
    #[inline(always)]
    pub fn label<'a>(&self, cell: &'a str) -> Result<Cow<'a, str>, String> {
        let Some((_, fraction)) = self.usual_mark.is_some().then(|| cell.split_once(['.', ','])).flatten() else {
            return Ok(cell.into());
        };
        if fraction.len() == 3 && cell.replace(['.', ','], "").parse::<i64>().is_ok() {
            return Err(format!("'{cell}' may have decimals or group thousands; write it as a plain whole number"));
        }
        let pointed = cell.replace(',', ".");
        Ok(if crate::model::labels::whole(&pointed).is_some() { pointed.into() } else { cell.into() })
    }
}
