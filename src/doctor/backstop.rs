//! Checks the backstop, which denies inside the API server whether or not a guard is there to repair.

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use super::{Check, diagnosis, parts};
use crate::service::cluster::call;

/// Part of the API server's message when a backstop refuses a write.
pub const DENIAL: &str = "pod-status-guard's backstop";

pub async fn examine(client: &Client, can_repair: bool, report: &mut impl FnMut(Check)) {
    let kind =
        GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicyBinding");
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    let bindings = match call(api.list(&ListParams::default().labels(parts::ALL))).await {
        Ok(list) => list.items,
        // Before Kubernetes 1.30.
        Err(error) if error.code() == Some(404) => Vec::new(),
        Err(error) => {
            report(Check::Unsure(format!("cannot look for the backstop: {error}")));
            return;
        }
    };
    let backstops: Vec<_> =
        bindings.iter().filter(|binding| binding.name_any().ends_with("-backstop")).collect();
    if backstops.is_empty() && can_repair {
        let consequence = "so a finished pod can be revived while no replica answers";
        report(Check::Unsure(format!("there is no backstop, {consequence}")));
    }
    for binding in &backstops {
        let name = format!("the backstop {}", binding.name_any());
        report(match (denies(binding), can_repair) {
            (false, _) => Check::Passed(format!("{name} denies nothing, as the guard only audits")),
            (true, true) => Check::Passed(format!("{name} holds writes while no replica answers")),
            (true, false) => Check::Failed(
                format!("{name} still denies writes, and no mutating webhook repairs them"),
                diagnosis::BACKSTOP_ALONE,
            ),
        });
    }
}

fn denies(binding: &DynamicObject) -> bool {
    let actions = binding.data["spec"]["validationActions"].as_array();
    actions.is_some_and(|actions| actions.iter().any(|action| action == "Deny"))
}
