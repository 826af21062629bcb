//! Builds a [`Kernel`]: numbers its registers and variables, inlines its calls, and finds where its branches rejoin.

use std::collections::HashMap;

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};

use super::arithmetic::computation;
use super::fold::fold_constants;
use super::parse::{Function, Statement, Words, bytes_of, constant, declared, statements};
use super::{Access, Action, Instruction, Kernel, Module, Preset, Register, Space, Variable, address_of};

type Names<'a> = HashMap<&'a str, Register>;

struct Linker<'a> {
    module: &'a Module,
    kernel: Kernel,
    presets: HashMap<Preset, Register>,
}

/// One inlined copy of a function.
struct Frame<'a> {
    /// The innermost last. The parameters of calls are registers too.
    scopes: Vec<Names<'a>>,
    labels: HashMap<&'a str, usize>,
    /// Each branch, and its label. A `ret` has none.
    branches: Vec<(usize, Option<&'a str>)>,
}

impl Frame<'_> {
    fn find(&self, name: &str) -> Option<Register> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name).copied())
    }
}

impl Module {
    /// The entry point `name`, or `None` if there is none.
    pub fn link(&self, name: &str) -> Option<Result<Kernel, String>> {
        let function = self.functions.get(name).filter(|function| function.is_entry)?;
        let kernel = Kernel {
            name: name.into(),
            text: self.text.clone(),
            instructions: Vec::new(),
            registers: 0,
            presets: Vec::new(),
            variables: Vec::new(),
            most_threads: function.most_threads,
        };
        Some(Linker { module: self, kernel, presets: HashMap::new() }.link(function))
    }
}

impl<'a> Linker<'a> {
    fn link(mut self, entry: &'a Function) -> Result<Kernel, String> {
        let [argument] = &entry.parameters[..] else { return Err("a kernel has to take one argument".into()) };
        let names = Names::from([self.variable(argument)?]);
        self.inline(entry, names)?;
        self.kernel.presets = self.presets.into_iter().map(|(preset, register)| (register, preset)).collect();
        fold_constants(&mut self.kernel);
        set_rejoins(&mut self.kernel.instructions);
        Ok(self.kernel)
    }

    fn fresh(&mut self) -> Register {
        self.kernel.registers += 1;
        self.kernel.registers - 1
    }

    fn preset(&mut self, preset: Preset) -> Register {
        let register = self.presets.get(&preset).copied().unwrap_or_else(|| self.fresh());
        *self.presets.entry(preset).or_insert(register)
    }

    /// Returns the name that `declaration` declares, and a register that holds its address.
    fn variable(&mut self, declaration: &'a str) -> Result<(&'a str, Register), String> {
        let ((name, bytes), variables) = (declared(declaration), &mut self.kernel.variables);
        let space = declaration.split(['.', ' ']).find_map(space).filter(|&space| space != Space::Global);
        let space = space.ok_or(format!("the stand-in lacks `{declaration}`"))?;
        // Each copy of a function has the same shared variables.
        let index = variables.iter().position(|known| known.name == name).unwrap_or_else(|| {
            variables.push(Variable { name: name.into(), space, bytes });
            variables.len() - 1
        });
        Ok((name, self.preset(Preset::Constant(address_of(index)))))
    }

    fn operand(&mut self, frame: &mut Frame<'a>, word: &'a str) -> Result<Register, String> {
        if let Some(register) = frame.find(word) {
            return Ok(register);
        } else if let Some(preset) = constant(word).map(Preset::Constant).or_else(|| special(word)) {
            return Ok(self.preset(preset));
        } else if word.starts_with('%') && word.ends_with(|last: char| last.is_ascii_digit()) {
            // It is one of a range such as `%r<583>`, of which only those in use get a row.
            let register = self.fresh();
            frame.scopes[0].insert(word, register);
            return Ok(register);
        }
        let outside = self.module.variables.iter().find(|declaration| declared(declaration).0 == word);
        Ok(self.variable(outside.ok_or(format!("the stand-in lacks `{word}`"))?)?.1)
    }

    fn inline(&mut self, function: &'a Function, parameters: Names<'a>) -> Result<(), String> {
        let mut frame = Frame { scopes: vec![parameters], labels: HashMap::new(), branches: Vec::new() };
        for (statement, source) in statements(&self.module.text, function.body.clone()) {
            match statement {
                Statement::Open => frame.scopes.push(Names::new()),
                Statement::Close => drop(frame.scopes.pop()),
                Statement::Label(label) => drop(frame.labels.insert(label, self.kernel.instructions.len())),
                Statement::Directive(text) if text.starts_with(".pragma") || text.ends_with('>') => {}
                Statement::Directive(text) => {
                    let is_register = text.starts_with(".reg") || text.starts_with(".param");
                    let name = if is_register { (declared(text).0, self.fresh()) } else { self.variable(text)? };
                    frame.scopes.last_mut().ok_or("a brace too many")?.extend([name]);
                }
                Statement::Instruction(text) => {
                    let words = Words::of(text);
                    if words.opcode[0] == "call" {
                        self.call(&frame, &words).ok_or(format!("the stand-in lacks `{text}`"))??;
                        continue;
                    }
                    let guard = words.guard.map(|(name, value)| self.operand(&mut frame, name).map(|own| (own, value)));
                    let action = self.action(&mut frame, &words)?.ok_or(format!("the stand-in lacks `{text}`"))?;
                    self.kernel.instructions.push(Instruction { guard: guard.transpose()?, action, source });
                }
            }
        }
        let end = self.kernel.instructions.len();
        for (branch, label) in frame.branches {
            let target = label.map_or(Some(end), |label| frame.labels.get(label).copied()).ok_or("a missing label")?;
            self.kernel.instructions[branch].action = Action::Branch { target, rejoin: target };
        }
        Ok(())
    }

    /// The operands are the results, the function and the arguments, and the callee works on those very registers.
    fn call(&mut self, frame: &Frame<'a>, words: &Words<'a>) -> Option<Result<(), String>> {
        let callee = words.operands.iter().find_map(|&name| self.module.functions.get(name))?;
        let given = words.operands.iter().filter_map(|name| frame.find(name));
        let parameters = callee.parameters.iter().map(|declaration| declared(declaration).0).zip(given).collect();
        words.guard.is_none().then(|| self.inline(callee, parameters))
    }

    /// `None` if the stand-in lacks the instruction.
    fn action(&mut self, frame: &mut Frame<'a>, words: &Words<'a>) -> Result<Option<Action>, String> {
        match (&words.opcode[..], &words.operands[..]) {
            (["bra" | "ret", ..], label) => {
                frame.branches.push((self.kernel.instructions.len(), label.first().copied()));
                return Ok(Some(Action::Branch { target: 0, rejoin: 0 }));
            }
            (["mov", "u64"], [to, "%globaltimer"]) => return Ok(Some(Action::ReadClock(self.operand(frame, to)?))),
            // There is no cache to fill, and a prefetch never faults.
            (["prefetch", "global", "L2"], [address]) => {
                let base = address.trim_matches(['[', ']']).split('+').next().unwrap_or_default();
                return Ok(Some(Action::Hint(self.operand(frame, base)?)));
            }
            _ => {}
        }
        let (addresses, others): (Vec<&str>, Vec<&str>) = words.operands.iter().partition(|word| word.starts_with('['));
        let registers = others.into_iter().map(|word| self.operand(frame, word)).collect::<Result<Vec<_>, _>>()?;
        let Some(address) = addresses.first().map(|address| address.trim_matches(['[', ']'])) else {
            return Ok(match (&words.opcode[..], &registers[..]) {
                (["bar", "sync"], _) if words.operands == ["0"] => Some(Action::Barrier { vote: None }),
                // A warp is together again wherever all its paths meet.
                (["bar", "warp", "sync"], &[members]) => Some(Action::Hint(members)),
                (["bar", "red", "or", "pred"], &[any, _, own]) => Some(Action::Barrier { vote: Some((any, own)) }),
                (opcode @ ["div" | "rem", kind], [_, _, _]) => computation(opcode, &registers)
                    .zip(bytes_of(kind))
                    .map(|(computation, size)| Action::Divide { computation, registers, size }),
                (opcode, _) => {
                    computation(opcode, &registers).map(|computation| Action::Compute { computation, registers })
                }
            });
        };
        let (name, offset) = address.split_once('+').unwrap_or((address, "0"));
        let (base, offset) = (self.operand(frame, name)?, constant(offset).ok_or(format!("bad address {address}"))?);
        let is_of_call = !name.starts_with('%') && !self.presets.values().any(|&preset| preset == base);
        if !is_of_call {
            return Ok(access(&words.opcode, base, offset, &registers));
        }
        let copy = |to, from| {
            computation(&["mov", "b64"], &[to, from])
                .map(|computation| Action::Compute { computation, registers: vec![to, from] })
        };
        Ok(match (words.opcode[0], &registers[..], offset) {
            ("ld", &[to], 0) => copy(to, base),
            ("st", &[from], 0) => copy(base, from),
            _ => None,
        })
    }
}

fn space(word: &str) -> Option<Space> {
    let spaces =
        [("global", Space::Global), ("shared", Space::Shared), ("local", Space::Local), ("param", Space::Param)];
    spaces.into_iter().find_map(|(name, space)| (name == word).then_some(space))
}

fn special(word: &str) -> Option<Preset> {
    let (name, axis) = word.split_once('.')?;
    let axis = "xyz".find(axis)?;
    match name {
        "%tid" => Some(Preset::Thread(axis)),
        "%ntid" => Some(Preset::Threads(axis)),
        "%ctaid" => Some(Preset::Block(axis)),
        "%nctaid" => Some(Preset::Blocks(axis)),
        _ => None,
    }
}

fn access(opcode: &[&str], base: Register, offset: u64, registers: &[Register]) -> Option<Action> {
    // A load of a signed type would have to extend its sign.
    let size = opcode.last().filter(|kind| !kind.starts_with('s')).and_then(|kind| bytes_of(kind))?;
    let space = opcode.iter().find_map(|word| space(word));
    let of = |values: &[Register]| Access { space, base, offset, size, values: values.into() };
    match (opcode, registers) {
        (["ld", ..], _) => Some(Action::Load(of(registers))),
        (["st", ..], _) => Some(Action::Store(of(registers))),
        (["atom", .., "cas", _], &[old, expected, operand]) => {
            Some(Action::Atomic { access: of(&[old]), expected: Some(expected), operand })
        }
        (["atom", .., "add", "u32" | "u64"], &[old, operand]) => {
            Some(Action::Atomic { access: of(&[old]), expected: None, operand })
        }
        _ => None,
    }
}

/// A branch rejoins at its immediate post-dominator, which is its immediate dominator when every edge is reversed.
fn set_rejoins(instructions: &mut [Instruction]) {
    let end = instructions.len();
    let edges = instructions.iter().enumerate().flat_map(|(at, own)| own.successors(at).map(move |next| (at, next)));
    let reversed = edges.map(|(at, next)| (next as u32, at as u32));
    let dominators = dominators::simple_fast(&DiGraph::<(), ()>::from_edges(reversed), NodeIndex::new(end));
    for (at, instruction) in instructions.iter_mut().enumerate() {
        if let Action::Branch { rejoin, .. } = &mut instruction.action {
            *rejoin = dominators.immediate_dominator(NodeIndex::new(at)).map_or(end, NodeIndex::index);
        }
    }
}
