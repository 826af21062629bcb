//! A table's checksum. It tells an edit from a mere reordering of the lines, and ignores the style of line end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Any odd number with well-mixed bits would do, but stored checksums depend on this one.
const SHIFT: u64 = 0x9e37_79b9_7f4a_7c15;

/// Combines the XXH3 hashes of the lines that are not empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Checksum {
    /// The sum of the hashes, which ignores their order. The header's counts twice, so it has to stay on top.
    lines: u64,
    /// A sum that depends on the order, since each hash is multiplied by `SHIFT` once for every line below it.
    order: u64,
}

impl From<Checksum> for String {
    fn from(Checksum { lines, order }: Checksum) -> Self {
        format!("{lines:016x}-{order:016x}")
    }
}

impl TryFrom<String> for Checksum {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (lines, order) = text.split_once('-').unwrap_or_default();
        Ok(Self { lines: u64::from_str_radix(lines, 16)?, order: u64::from_str_radix(order, 16)? })
    }
}

impl Checksum {
    /// Takes in more whole lines, and returns their length as it was written, with `\n` for each line end.
    pub(super) fn add(&mut self, text: &[u8]) -> u64 {
        let (mut start, mut written) = (0, 0);
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if !line.is_empty() {
                let (hash, is_header) = (XxHash3_64::oneshot(line), *self == Self::default());
                self.lines = self.lines.wrapping_add(hash << u32::from(is_header));
                self.order = self.order.wrapping_mul(SHIFT).wrapping_add(hash);
                written += line.len() as u64 + 1;
            }
        }
        written
    }

    /// The checksum of the first `bytes` of a file, and the length that [`Checksum::add`] gives for them.
    pub(super) fn of_start(path: &Path, bytes: u64) -> io::Result<(Self, u64)> {
        let (mut file, mut text) = (BufReader::new(File::open(path)?.take(bytes)), Vec::new());
        if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            file.consume(BYTE_ORDER_MARK.len());
        }
        let (mut checksum, mut written) = (Self::default(), 0);
        while file.by_ref().take(1 << 18).read_to_end(&mut text)? > 0 {
            file.read_until(b'\n', &mut text)?;
            written += checksum.add(&text);
            text.clear();
        }
        Ok((checksum, written))
    }

    pub(super) fn of(path: &Path) -> io::Result<(Self, u64)> {
        Self::of_start(path, u64::MAX)
    }

    /// Whether `other` is the checksum of the same lines, in any order.
    pub(super) fn has_lines_of(self, other: Self) -> bool {
        self.lines == other.lines
    }
}
