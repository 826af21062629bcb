//! `static-cvar` and `static-var`: the tail of the whole return. They have no backup, and `engine::target` plans for them.

use super::{Parameter, Rule, Traits};

pub(crate) struct StaticTail;

impl Rule for StaticTail {
    const TRAITS: Traits = Traits { is_whole: true, tracks_target: true, ..Traits::taking(Parameter::Level) };
}
