//! `from:to:step` in exact decimals, and `log:from:to:count`.

use std::fmt;

/// `digits`·10^`exponent`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = i32::from(exponent.parse::<i16>().ok()?) - i32::from(i16::try_from(fraction.len()).ok()?);
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let mut number = Self { digits, exponent: if digits == 0 { 0 } else { exponent } };
        while number.digits != 0 && number.digits % 10 == 0 {
            number = Self { digits: number.digits / 10, exponent: number.exponent + 1 };
        }
        fraction.bytes().all(|byte| byte.is_ascii_digit()).then_some(number)
    }

    pub fn is_zero(self) -> bool {
        self.digits == 0
    }

    /// The number in units of 10^`exponent`, if that is whole and not immense.
    fn in_units(self, exponent: i32) -> Option<i128> {
        if self.is_zero() {
            return Some(0);
        }
        let units = 10i128.checked_pow((self.exponent - exponent).try_into().ok()?)?.checked_mul(self.digits)?;
        (units.unsigned_abs() < 1 << 120).then_some(units)
    }

    pub fn whole(self) -> Option<u64> {
        self.in_units(0)?.try_into().ok()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Range {
    /// In units of 10^`exponent`.
    Even { from: i128, step: i128, exponent: i32, count: u64 },
    /// With `whole`, the values are rounded to whole numbers.
    Log { from: f64, to: f64, count: u64, whole: bool },
}

impl Range {
    /// On an axis of `whole` numbers, `from:to` steps by 1.
    pub fn parse(text: &str, whole: bool) -> Result<Self, String> {
        match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            ["log", from, to, count] => Self::log(from, to, count, whole),
            [from, to] if whole => Self::even(from, to, "1", whole),
            [from, to, step] if from != "log" => Self::even(from, to, step, whole),
            _ => Err("the form is wrong; write from:to:step or log:from:to:count".into()),
        }
    }

    fn even(from: &str, to: &str, step: &str, whole: bool) -> Result<Self, String> {
        let number = |text| Decimal::parse(text).ok_or_else(|| format!("'{text}' is not a number"));
        let numbers = [number(from)?, number(to)?, number(step)?];
        if numbers[2].is_zero() {
            return Err("the step is 0; use a step that leads from the first value to the last".into());
        }
        if whole && numbers[2].exponent < 0 {
            return Err(format!("the step {step} is not a whole number"));
        }
        let exponents = numbers.iter().filter(|number| !number.is_zero()).map(|number| number.exponent);
        let exponent = exponents.chain(whole.then_some(0)).min().unwrap_or(0);
        let [Some(from), Some(to), Some(step)] = numbers.map(|number| number.in_units(exponent)) else {
            return Err("the ends and the step are past the limit of 36 digits apart; use log:from:to:count".into());
        };
        if (to - from).signum() == -step.signum() {
            return Err("the step leads away from the end; change its sign, or swap the ends".into());
        }
        Ok(Self::Even { from, step, exponent, count: ((to - from) / step + 1).try_into().unwrap_or(u64::MAX) })
    }

    fn log(from: &str, to: &str, count: &str, whole: bool) -> Result<Self, String> {
        let number = |text: &str| text.parse().ok().filter(|x: &f64| x.is_normal());
        let ends = number(from).zip(number(to)).filter(|(from, to)| from.signum() == to.signum());
        let (from, to) = ends.ok_or("the ends must be numbers of the same sign, and not 0")?;
        let count = Decimal::parse(count).and_then(Decimal::whole).filter(|&n| n >= 2 || (n == 1 && from == to));
        Ok(Self::Log { from, to, count: count.ok_or("the count must be a whole number, 2 or more")?, whole })
    }

    pub fn len(&self) -> u64 {
        let (Self::Even { count, .. } | Self::Log { count, .. }) = *self;
        count
    }

    /// Whether its values surely differ as numbers of the axis.
    pub fn never_repeats(&self) -> bool {
        match *self {
            Self::Even { from, step, count, .. } => {
                let largest = from.abs().max((from + step * i128::from(count - 1)).abs());
                largest / step.abs() < 1 << 50 || self.whole(0).is_some()
            }
            Self::Log { .. } => false,
        }
    }

    /// The value at `index`, where that takes no parsing.
    pub fn whole(&self, index: u64) -> Option<u64> {
        let Self::Even { from, step, exponent: 0, .. } = *self else { return None };
        (from + step * i128::from(index)).try_into().ok()
    }

    /// The value at `index`, as the user would have typed it.
    pub fn text(&self, index: u64) -> String {
        match *self {
            Self::Even { from, step, exponent, .. } => scientific(from + step * i128::from(index), exponent),
            Self::Log { from, to, count, whole } => {
                let part = index as f64 / (count - 1) as f64;
                let between = 10f64.powf(from.abs().log10() * (1.0 - part) + to.abs().log10() * part).copysign(from);
                match () {
                    () if index == 0 => format!("{from:?}"),
                    () if index == count - 1 => format!("{to:?}"),
                    () if whole => format!("{between:.0}"),
                    // The last digits of a power are noise, which would turn 0.01 into 0.010000000000000002.
                    () => format!("{between:.12e}"),
                }
            }
        }
    }
}

fn scientific(mut digits: i128, mut exponent: i32) -> String {
    while exponent < 0 && digits % 10 == 0 {
        (digits, exponent) = (digits / 10, exponent + 1);
    }
    match exponent {
        0 => digits.to_string(),
        -9..0 => {
            let (unit, places) = (10u128.pow(exponent.unsigned_abs()), exponent.unsigned_abs() as usize);
            let (sign, size) = (if digits < 0 { "-" } else { "" }, digits.unsigned_abs());
            format!("{sign}{}.{:0places$}", size / unit, size % unit)
        }
        _ => format!("{digits}e{exponent}"),
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (first, last) = (self.text(0), self.text(self.len() - 1));
        match *self {
            Self::Even { step, exponent, .. } => write!(f, "{first}:{last}:{}", scientific(step, exponent)),
            Self::Log { count, .. } => write!(f, "log:{first}:{last}:{count}"),
        }
    }
}
