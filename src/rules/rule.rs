//! The names of the rules. They are part of the public interface.

use std::str::FromStr;

use strum::{Display, IntoStaticStr, VariantArray};

/// What the guard may do about a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Repaired, or denied.
    Violation,
    /// Repaired, never denied.
    Completion,
    /// Reported, with nothing changed.
    Note,
}

/// Each has a row in `docs/rules.md`, and a function of its name in this module's siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    PhaseReverted,
    PhaseFlipped,
    ReasonLost,
    ExitOverwritten,
    ExitDropped,
    ExitReplaced,
    MessageLost,
    DisruptionDropped,
    ReadyAfterFinish,
    ExitWitnessed,
    ExitRecovered,
    ExitInferred,
    ExitClosed,
    CauseStated,
    InterruptionFailed,
    ExitUnknown,
    ContainerReran,
    MessageMasked,
    SuccessInterrupted,
    OptInInvalid,
}

impl Rule {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn class(self) -> Class {
        use Rule::*;
        match self {
            PhaseReverted | PhaseFlipped | ReasonLost | ExitOverwritten | ExitDropped | ExitReplaced
            | MessageLost | DisruptionDropped | ReadyAfterFinish => Class::Violation,
            ExitWitnessed | ExitRecovered | ExitInferred | ExitClosed | CauseStated | InterruptionFailed => {
                Class::Completion
            }
            ExitUnknown | ContainerReran | MessageMasked | SuccessInterrupted | OptInInvalid => Class::Note,
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|rule| rule.name()).collect();
            format!("there is no rule '{name}'; the rules are {}", names.join(", "))
        })
    }
}

/// A set of rules, one bit each, so that the request path copies it for free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleSet(u32);

impl RuleSet {
    pub const ALL: Self = Self(u32::MAX);

    pub fn contains(self, rule: Rule) -> bool {
        self.0 & (1 << rule as u32) != 0
    }

    pub fn set(&mut self, rule: Rule, included: bool) {
        self.0 = self.0 & !(1 << rule as u32) | u32::from(included) << rule as u32;
    }
}
