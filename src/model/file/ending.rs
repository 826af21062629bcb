//! The column that says which outcomes end the episode. It is optional, so one under a strange name must not pass unseen.

use heck::ToSnakeCase;

use super::sheet::Sheet;

/// Names that mean nothing else. Of several, the first here is read.
const SURE: [&str; 8] =
    ["terminal", "terminated", "terminals", "terminates", "terminate", "termination", "done", "dones"];
/// Names that mean an ending only above flags.
const LIKELY: [&str; 7] = ["end", "ends", "ended", "ending", "final", "finished", "absorbing"];
/// Words that can go with either, as in `is_terminal` and `end_of_episode`.
const FILLERS: [&str; 4] = ["is", "episode", "of", "flag"];
/// How the words begin that hint at an ending.
const HINTS: [&str; 12] =
    ["term", "done", "end", "final", "finish", "absorb", "stop", "over", "last", "exit", "goal", "trunc"];

pub(super) fn read_flag(cell: &str) -> Option<bool> {
    let is = |words: [&str; 7]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    if is(["0", "false", "no", "0.0", "0,0", "f", "n"]) {
        Some(false)
    } else {
        is(["1", "true", "yes", "1.0", "1,0", "t", "y"]).then_some(true)
    }
}

/// A column that the layout does not require.
struct Extra {
    place: usize,
    /// Its name, less the fillers.
    core: String,
    is_hinted: bool,
    /// Whether some cell is false or empty, and whether some is true. `None` once a cell is no flag.
    flags: Option<[bool; 2]>,
}

impl Extra {
    fn new(sheet: &Sheet, place: usize) -> Self {
        let (words, letters) = (sheet.titles[place].to_snake_case(), sheet.names[place].to_snake_case());
        let mut core = letters.replace('_', "");
        while let Some(less) = FILLERS.iter().find_map(|word| core.strip_prefix(word).or(core.strip_suffix(word))) {
            core = less.into();
        }
        let is_hinted = words.split('_').chain([&*core]).any(|word| HINTS.iter().any(|hint| word.starts_with(hint)));
        Self { place, core, is_hinted, flags: Some([false; 2]) }
    }

    fn see(&mut self, cell: &str) {
        let flag = if cell.is_empty() { Some(false) } else { read_flag(cell) };
        self.flags = self.flags.zip(flag).map(|([no, yes], flag)| [no || !flag, yes || flag]);
    }
}

pub(super) struct Ending {
    pub place: Option<usize>,
    /// The titles of ignored columns that look like one.
    pub lookalikes: Vec<String>,
}

impl Ending {
    /// Among the columns of `sheet` that are not `known`. An error continues the file's name.
    pub fn find(sheet: &Sheet, known: &[&str]) -> Result<Self, String> {
        let is_extra = |&place: &usize| !known.contains(&&*sheet.names[place]) && !sheet.is_index(place);
        let mut extras: Vec<_> = (0..sheet.names.len()).filter(is_extra).map(|at| Extra::new(sheet, at)).collect();
        let sure = SURE.iter().find_map(|name| extras.iter().position(|extra| extra.core == *name));
        let mut place = sure.map(|sure| extras.remove(sure).place);

        // An error ends the look early. One that is the file's own comes again when its rows are read.
        _ = sheet.for_each(|cells| {
            extras.iter_mut().for_each(|extra| extra.see(cells.get(extra.place)));
            extras.iter().any(|extra| extra.flags.is_some()).then_some(()).ok_or_else(String::new)
        });
        let is_likely = |extra: &Extra| LIKELY.contains(&&*extra.core) && extra.flags.is_some_and(|[_, yes]| yes);
        place = place.or_else(|| Some(extras.remove(extras.iter().position(is_likely)?).place));

        let mut lookalikes = Vec::new();
        for extra in &extras {
            let title = &sheet.titles[extra.place];
            match (extra.is_hinted, extra.flags, place) {
                (true, Some([_, true]), None) => {
                    return Err(format!(
                        " has a column '{title}' that may mark where episodes end; if it does, call it terminal, and \
                         if not, remove it or add a column terminal"
                    ));
                }
                (true, Some([_, true]), _) | (true, None, None) | (_, Some([true, true]), None) => {
                    lookalikes.push(title.clone());
                }
                _ => {}
            }
        }
        place.map(|place| sheet.place(&sheet.names[place])).transpose()?;
        Ok(Self { place, lookalikes })
    }
}
