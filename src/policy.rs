//! The operator's settings, and what they make of a judgement.

use std::fmt;

use strum::{Display, IntoStaticStr};

use crate::{
    api::{FindingInWords, Remark},
    pod::{Sent, Status, StoredPod},
    rules::{self, Class, Finding, Rule, RuleSet},
};

/// What to do about a write that breaks a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// Repair the write and annotate the pod
    #[default]
    Repair,
    /// Deny the write where that is safe, and repair it elsewhere
    Reject,
    /// Change nothing, and report
    Audit,
}

/// The two stages of admission. Only the first may change a write, and only the second denies one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum Webhook {
    Mutate,
    Validate,
}

impl Webhook {
    pub const BOTH: [Self; 2] = [Self::Mutate, Self::Validate];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The right side of `--rule RULE=SETTING`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum RuleSetting {
    Enforce,
    Audit,
    Off,
}

/// What became of a finding, the most drastic first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Denied,
    Repaired,
    /// `/mutate` left it for `/validate` to deny.
    Deferred,
    /// `/validate` cannot repair it, and a denial could do harm.
    Warned,
    /// The mode, the rule or the namespace is only audited.
    Audited,
    Noted,
}

impl Action {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A finding, and what becomes of it. It displays as the warning that the writer gets.
#[derive(Debug)]
pub struct Verdict<'a> {
    pub finding: Finding<'a>,
    pub action: Action,
}

/// The policy flags of `serve` and `check`.
#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    /// If not empty, all other namespaces are only audited.
    pub enforced_namespaces: Vec<String>,
    pub exempt_users: Vec<String>,
    /// Their pods opt in to `interruption-failed`, unless a pod says no.
    pub fail_if_interrupted_namespaces: Vec<String>,
    pub pods_may_opt_out: bool,
    pub enforced: RuleSet,
    pub reported: RuleSet,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            enforced_namespaces: Vec::new(),
            exempt_users: Vec::new(),
            fail_if_interrupted_namespaces: Vec::new(),
            pods_may_opt_out: true,
            enforced: RuleSet::ALL,
            reported: RuleSet::ALL,
        }
    }
}

impl Policy {
    pub fn set_rule(&mut self, rule: Rule, setting: RuleSetting) {
        self.enforced.set(rule, setting == RuleSetting::Enforce);
        self.reported.set(rule, setting != RuleSetting::Off);
    }

    /// Whether the write is left alone, unjudged.
    pub fn exempts(&self, stored: &StoredPod, writer: &str) -> bool {
        (self.pods_may_opt_out && stored.metadata.opts_out())
            || self.exempt_users.iter().any(|user| user == writer)
    }

    /// The mode as it works out. With no rule enforced, every mode only audits.
    pub fn effective_mode(&self, mode: Mode) -> Mode {
        if self.rules_set_to(RuleSetting::Enforce).is_empty() { Mode::Audit } else { mode }
    }

    /// What is done about a rule where the policy is enforced.
    pub fn setting_of(&self, rule: Rule) -> RuleSetting {
        if !self.reported.contains(rule) {
            RuleSetting::Off
        } else if self.mode != Mode::Audit && self.enforced.contains(rule) {
            RuleSetting::Enforce
        } else {
            RuleSetting::Audit
        }
    }

    /// Notes are left out, since they change nothing under any setting.
    pub fn rules_set_to(&self, setting: RuleSetting) -> Vec<&'static str> {
        let rules = Rule::ALL.iter().filter(|rule| rule.class() != Class::Note);
        rules.filter(|&&rule| self.setting_of(rule) == setting).map(|rule| rule.name()).collect()
    }

    /// Where the policy does less than its mode says, in words. `None` if it does all or nothing.
    pub fn limits(&self) -> Option<String> {
        if self.effective_mode(self.mode) == Mode::Audit {
            return None;
        }
        let enforced = self.rules_set_to(RuleSetting::Enforce);
        let others =
            [RuleSetting::Audit, RuleSetting::Off].map(|setting| self.rules_set_to(setting)).concat();
        let mut limits = Vec::new();
        if enforced.len() < others.len() {
            limits.push(format!("enforces only {}", enforced.join(", ")));
        } else if !others.is_empty() {
            limits.push(format!("does not enforce {}", others.join(", ")));
        }
        if !self.enforced_namespaces.is_empty() {
            limits.push(format!("audits every namespace but {}", self.enforced_namespaces.join(", ")));
        }
        (!limits.is_empty()).then(|| limits.join("; "))
    }

    /// Every action that [`Self::verdicts`] can take on a rule.
    pub fn possible_actions(&self, webhook: Webhook, rule: Rule) -> Vec<Action> {
        let setting = self.setting_of(rule);
        let mut actions = match (setting, rule.class(), webhook) {
            (RuleSetting::Off, ..) => return Vec::new(),
            (_, Class::Note, _) => return vec![Action::Noted],
            (RuleSetting::Audit, ..) => return vec![Action::Audited],
            (_, _, Webhook::Mutate) if self.mode == Mode::Reject => vec![Action::Repaired, Action::Deferred],
            (_, _, Webhook::Mutate) => vec![Action::Repaired],
            (_, Class::Violation, Webhook::Validate) => vec![Action::Denied, Action::Warned],
            (_, _, Webhook::Validate) if rule == Rule::InterruptionFailed => {
                vec![Action::Denied, Action::Warned]
            }
            (_, _, Webhook::Validate) => vec![Action::Warned],
        };
        if !self.enforced_namespaces.is_empty() {
            actions.push(Action::Audited);
        }
        actions
    }

    pub fn mode_in(&self, namespace: &str) -> Mode {
        let enforced = &self.enforced_namespaces;
        if enforced.is_empty() || enforced.iter().any(|name| name == namespace) {
            self.mode
        } else {
            Mode::Audit
        }
    }

    /// Whether the verdicts on this write depend on the times in `managedFields`.
    pub fn reads_dates(&self, stored: &StoredPod, incoming: &Status) -> bool {
        rules::reads_dates(stored, incoming, self.opts_in(&stored.metadata.namespace))
    }

    fn opts_in(&self, namespace: &str) -> bool {
        self.fail_if_interrupted_namespaces.iter().any(|name| name == namespace)
    }

    /// Applies the rules to a write, and says what this webhook does about each finding.
    pub fn verdicts<'a>(&self, webhook: Webhook, stored: &'a StoredPod, sent: Sent<'a>) -> Vec<Verdict<'a>> {
        let namespace = &*stored.metadata.namespace;
        let mode = self.mode_in(namespace);
        let namespace_opts_in = self.opts_in(namespace);
        let judgement =
            rules::judge(stored, sent, rules::Settings { enforced: self.enforced, namespace_opts_in });
        let is_enforced = |rule| mode != Mode::Audit && self.enforced.contains(rule);
        let deniable = judgement.safe_to_deny
            && (judgement.findings.iter())
                .any(|finding| finding.rule.class() == Class::Violation && is_enforced(finding.rule));
        let left_to_deny = mode == Mode::Reject && deniable && !judgement.gains_an_exit;

        let action = |rule: Rule| match (rule.class(), webhook) {
            (Class::Note, _) => Action::Noted,
            // `/mutate` was not reached. Once Succeeded were stored, the guard would defend that.
            (_, Webhook::Validate)
                if rule == Rule::InterruptionFailed && is_enforced(rule) && judgement.safe_to_deny =>
            {
                Action::Denied
            }
            _ if !is_enforced(rule) => Action::Audited,
            (_, Webhook::Mutate) if left_to_deny => Action::Deferred,
            (_, Webhook::Mutate) => Action::Repaired,
            (Class::Violation, Webhook::Validate) if deniable => Action::Denied,
            (_, Webhook::Validate) => Action::Warned,
        };
        (judgement.findings.into_iter())
            .filter(|finding| self.reported.contains(finding.rule))
            .map(|finding| Verdict { action: action(finding.rule), finding })
            .collect()
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Finding { rule, container, stored, sent, kept, .. } = &self.finding;
        let remark = match (self.action, rule) {
            (_, Rule::OptInInvalid) => {
                return write!(f, "{rule}: {stored} is '{sent}', but only 'true' and 'false' mean anything");
            }
            (Action::Repaired, _) if kept == stored => Remark::Other("restored"),
            (Action::Repaired, _) => Remark::RepairedTo(kept),
            (Action::Warned, _) => Remark::Other("not repaired"),
            (Action::Audited, _) => Remark::Other("audited only"),
            (Action::Noted, Rule::SuccessInterrupted) => Remark::CountedBy(kept),
            (Action::Noted, Rule::ExitUnknown) => {
                Remark::Other("the real exit code never reached the API server")
            }
            (Action::Noted, Rule::MessageMasked) => Remark::Other("the cause is in the pod's Events"),
            (Action::Denied | Action::Deferred | Action::Noted, _) => Remark::None,
        };
        FindingInWords { rule: rule.name(), container: *container, sent, stored, remark }.fmt(f)
    }
}
