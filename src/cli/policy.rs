//! The flags that `serve` and `check` share.

use clap::ValueEnum;

use crate::{
    policy::{Mode, Policy, RuleSetting},
    rules::Rule,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// What to do about a write that breaks a rule
    #[arg(long, env = "POD_STATUS_GUARD_MODE", value_enum, default_value_t)]
    mode: Mode,
    /// Set one rule, or `all`, to enforce, audit or off; may be repeated, and the last wins
    #[arg(long, env = "POD_STATUS_GUARD_RULE", value_name = "RULE=ACTION", value_delimiter = ',', value_parser = rule_setting)]
    rule: Vec<(Vec<Rule>, RuleSetting)>,
    /// Enforce only in this namespace, and audit all others; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_ENFORCE_NAMESPACE", value_name = "NAME", value_delimiter = ',')]
    enforce_namespace: Vec<String>,
    /// Leave this user's writes alone; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_EXEMPT_USER", value_name = "NAME", value_delimiter = ',')]
    exempt_user: Vec<String>,
    /// Fail this namespace's interrupted pods, as the annotation fail-if-interrupted does; may be repeated
    #[arg(
        long,
        env = "POD_STATUS_GUARD_FAIL_IF_INTERRUPTED_NAMESPACE",
        value_name = "NAME",
        value_delimiter = ','
    )]
    fail_if_interrupted_namespace: Vec<String>,
    /// Do not honour the label pod-status-guard.io/ignore on a pod
    #[arg(long, env = "POD_STATUS_GUARD_NO_POD_OPT_OUT")]
    no_pod_opt_out: bool,
}

impl PolicyArgs {
    pub fn into_policy(self) -> Policy {
        let mut policy = Policy {
            mode: self.mode,
            enforced_namespaces: super::non_empty(self.enforce_namespace),
            exempt_users: super::non_empty(self.exempt_user),
            fail_if_interrupted_namespaces: super::non_empty(self.fail_if_interrupted_namespace),
            pods_may_opt_out: !self.no_pod_opt_out,
            ..Policy::default()
        };
        for (rules, setting) in self.rule {
            rules.into_iter().for_each(|rule| policy.set_rule(rule, setting));
        }
        policy
    }
}

fn rule_setting(text: &str) -> Result<(Vec<Rule>, RuleSetting), String> {
    const FORM: &str = "write RULE=enforce, RULE=audit or RULE=off";
    let (name, setting) = text.split_once('=').ok_or(FORM)?;
    let rules = if name == "all" { Rule::ALL.to_vec() } else { vec![name.parse()?] };
    Ok((rules, RuleSetting::from_str(setting, false).map_err(|_| FORM)?))
}
