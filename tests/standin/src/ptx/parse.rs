//! Cuts a module into functions, and a function into statements.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub struct Module {
    /// With its comments blanked out.
    pub(super) text: Arc<str>,
    pub(super) functions: HashMap<String, Function>,
    /// The declarations of variables outside any function.
    pub(super) variables: Vec<String>,
}

pub(super) struct Function {
    pub is_entry: bool,
    /// The declarations of its results, and then of its parameters.
    pub parameters: Vec<String>,
    pub most_threads: u32,
    pub body: Range<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// A declaration or a pragma.
    Directive(&'a str),
    Instruction(&'a str),
}

/// The statements in `part` of `text`, each with its place.
pub(super) fn statements(text: &str, part: Range<usize>) -> impl Iterator<Item = (Statement<'_>, Range<usize>)> {
    let mut at = part.start;
    std::iter::from_fn(move || {
        let rest = text[at..part.end].trim_start();
        let (statement, length) = match rest.chars().next()? {
            '{' => (Statement::Open, 1),
            '}' => (Statement::Close, 1),
            '$' => rest.find(':').map(|end| (Statement::Label(&rest[..end]), end + 1))?,
            '.' => rest.find(';').map(|end| (Statement::Directive(&rest[..end]), end + 1))?,
            _ => rest.find(';').map(|end| (Statement::Instruction(&rest[..end]), end + 1))?,
        };
        let start = part.end - rest.len();
        at = start + length;
        Some((statement, start..at))
    })
}

/// The parts of an instruction. Braces and parentheses only group operands that have a fixed order anyway.
pub(super) struct Words<'a> {
    /// A predicate, and the value that it has to have.
    pub guard: Option<(&'a str, bool)>,
    pub opcode: Vec<&'a str>,
    pub operands: Vec<&'a str>,
}

impl<'a> Words<'a> {
    pub fn of(instruction: &'a str) -> Self {
        let words = instruction.split(|c: char| c.is_whitespace() || ",{}()".contains(c));
        let mut words = words.filter(|word| !word.is_empty()).peekable();
        let guard = words.next_if(|word| word.starts_with('@'));
        Self {
            guard: guard.map(|word| (word.trim_start_matches(['@', '!']), !word.starts_with("@!"))),
            opcode: words.next().unwrap_or_default().split('.').collect(),
            operands: words.collect(),
        }
    }
}

/// The name in a declaration such as `.shared .align 4 .b8 parts[5120]`, and its bytes unless it ends in `[]`.
pub(super) fn declared(declaration: &str) -> (&str, Option<usize>) {
    let mut words = declaration.split_whitespace().rev();
    let (last, kind) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (name, count) = last.trim_end_matches(']').split_once('[').unwrap_or((last, "1"));
    (name, count.parse::<usize>().ok().zip(bytes_of(kind)).map(|(count, bytes)| count * bytes))
}

/// The bytes of a type such as `u32`.
pub(super) fn bytes_of(kind: &str) -> Option<usize> {
    kind.trim_start_matches(['.', 'b', 'u', 's', 'f']).parse::<usize>().ok().map(|bits| bits / 8)
}

/// The bits of a number such as `-4`, `0x1FU` or `0f3F800000`.
pub(super) fn constant(word: &str) -> Option<u64> {
    let word = word.trim_end_matches('U');
    match ["0f", "0d", "0x"].iter().find_map(|prefix| word.strip_prefix(prefix)) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse::<i128>().ok().map(|number| number as u64),
    }
}

impl Module {
    pub fn parse(source: &str) -> Result<Self, String> {
        let blanked = source.lines().flat_map(|line| [line.split("//").next().unwrap_or_default(), "\n"]);
        let text: Arc<str> = blanked.collect::<String>().into();
        let (mut functions, mut variables, mut at) = (HashMap::new(), Vec::new(), 0);
        while let Some(end) = text[at..].find([';', '{']).map(|length| at + length) {
            let head = &text[at..end];
            at = end + 1;
            if text[end..].starts_with('{') {
                // The compiler indents every other closing brace.
                let length = text[at..].find("\n}").ok_or("a function does not end")?;
                let (name, function) = Function::parse(head, at..at + length).ok_or(format!("bad heading {head}"))?;
                functions.insert(name, function);
                at += length + 2;
            } else if !head.contains(".func") {
                variables.extend(head.lines().last().map(String::from));
            }
        }
        Ok(Self { text, functions, variables })
    }
}

impl Function {
    fn parse(head: &str, body: Range<usize>) -> Option<(String, Self)> {
        let (before, _) = head.rsplit_once('(')?;
        let parameters = head.split([',', '(', ')']).map(str::trim).filter(|part| part.starts_with(".param"));
        let bound = head.split_once(".maxntid").and_then(|(_, rest)| rest.split(',').next()?.trim().parse().ok());
        let function = Self {
            is_entry: head.contains(".entry"),
            parameters: parameters.map(String::from).collect(),
            most_threads: bound.unwrap_or(1024),
            body,
        };
        Some((before.split_whitespace().last()?.into(), function))
    }
}
