//! Likely causes, and their cures.

#[derive(Clone, Copy)]
pub struct Diagnosis {
    pub cause: &'static str,
    pub cure: &'static str,
}

pub const NO_REGISTRATION: Diagnosis = Diagnosis {
    cause: "no registration: the guard is not installed, is switched off, or has another name",
    cure: "apply manifests/install.yaml or install the chart, or give the name with --registration",
};
pub const REGISTRATION_DELETED: Diagnosis = Diagnosis {
    cause: "it was deleted, as by the emergency switch-off, so the API server does not call the replicas",
    cure: "apply the manifests again, or upgrade the chart with the same values",
};
pub const BACKSTOP_ALONE: Diagnosis = Diagnosis {
    cause: "the mutating registration was deleted or has another name, and the backstop's binding was left",
    cure: "restore the registration, or run: kubectl delete validatingadmissionpolicybinding \
        -l app.kubernetes.io/name=pod-status-guard,app.kubernetes.io/component=backstop",
};
pub const BACKSTOP_DIFFERS: Diagnosis = Diagnosis {
    cause: "the guard's flags were edited by hand, or the backstop was applied apart from the guard",
    cure: "set the mode with the chart's values or the kustomize component audit, which change both",
};
pub const NO_CA: Diagnosis = Diagnosis {
    cause: "no usable CA: no guard has run yet, it may not patch the registration, or something resets caBundle",
    cure: "read the guard's log; with cert-manager check its CA injector, and with your own Secret set tls.caBundle",
};
pub const NO_GUARD: Diagnosis = Diagnosis {
    cause: "no guard is running at the address in the registration, or none is ready",
    cure: "look at the guard's pods and their log, and check the Service's name and port",
};
const WRONG_CA: Diagnosis = Diagnosis {
    cause: "wrong CA: caBundle does not hold the CA that signed the guard's certificate",
    cure: "put that CA in caBundle; --tls-secret does so itself, unless its log says why it cannot",
};
const WRONG_NAME: Diagnosis = Diagnosis {
    cause: "the guard's certificate is not for the name that the API server calls",
    cure: "issue it for SERVICE.NAMESPACE.svc, or for the host in the registration's URL",
};
const EXPIRED: Diagnosis = Diagnosis {
    cause: "the guard's certificate has expired, or a clock is wrong",
    cure: "renew the certificate; the guard loads it without a restart",
};
const NO_CLIENT_CERTIFICATE: Diagnosis = Diagnosis {
    cause: "missing client certificate: the guard has --client-ca, and the API server presents none from that CA",
    cure: "give the API server one through --admission-control-config-file, or drop --client-ca",
};
const BLOCKED: Diagnosis = Diagnosis {
    cause: "the call gets no answer: a firewall or NetworkPolicy drops it, or the guard is frozen",
    cure: "let the control plane reach the guard's pods on the webhook port, or set hostNetwork",
};
const NO_ROUTE_TO_PODS: Diagnosis = Diagnosis {
    cause: "the control plane may not call pod addresses, as on EKS with an overlay network such as Calico or Cilium",
    cure: "set hostNetwork to true, with ports that are free on the nodes and open to the control plane",
};
pub const NOT_SELECTED: Diagnosis = Diagnosis {
    cause: "the guard can be reached, but the registration's rules, selectors or matchConditions skip the canary",
    cure: "name a guarded namespace with --canary-namespace, or restore the registration",
};
pub const NO_RIGHTS: Diagnosis = Diagnosis {
    cause: "the canary's namespace does not exist, or your rights or an admission policy forbid the canary",
    cure: "name another with --canary-namespace; doctor needs to create and delete a pod and patch its status",
};
pub const LEFT_BEHIND: Diagnosis = Diagnosis {
    cause: "the API server refused the deletion, or could not be reached",
    cure: "delete it by hand",
};
pub const RECORDER_DOWN: Diagnosis = Diagnosis {
    cause: "the recorder is not running, or cannot watch or write; pods that end and go now may leave no record",
    cure: "look at its pods, and for 'calls keep failing' in their log",
};
pub const PART_RIGHTS: Diagnosis = Diagnosis {
    cause: "its ClusterRole or the binding was changed, or is from an earlier release",
    cure: "upgrade the chart, which restores both",
};
pub const RECORDER_FAILING: Diagnosis = Diagnosis {
    cause: "a right, a quota, an admission webhook or a policy refuses its calls; lines are still printed",
    cure: "remove what the message names; the records that wait are then written",
};
pub const NO_WITNESS: Diagnosis = Diagnosis {
    cause: "exits that the kubelet loses on those nodes stay unknown",
    cure: "remove what the reason names; the witness needs the privileged Pod Security level and the runtime's socket",
};
pub const UNKNOWN: Diagnosis = Diagnosis {
    cause: "likely a firewall, a wrong CA or a missing client certificate",
    cure: "look for 'failed calling webhook' in the API server's log, and for failed handshakes in the guard's",
};

/// Reads the API server's account of a failed webhook call.
pub fn of_failed_call(error: &str) -> Diagnosis {
    let signs: [(&[&str], Diagnosis); 7] = [
        (&["Address is not allowed"], NO_ROUTE_TO_PODS),
        (&["remote error: tls"], NO_CLIENT_CERTIFICATE),
        (
            &["certificate is valid for", "not valid for any names", "cannot validate certificate for"],
            WRONG_NAME,
        ),
        (&["has expired or is not yet valid"], EXPIRED),
        (&["x509:", "root certificates"], WRONG_CA),
        (&["connection refused", "no endpoints", "not found", "no such host"], NO_GUARD),
        (&["deadline exceeded", "i/o timeout", "Client.Timeout", "no route", "unreachable"], BLOCKED),
    ];
    let found = signs.into_iter().find(|(signs, _)| signs.iter().any(|sign| error.contains(sign)));
    found.map_or(UNKNOWN, |(_, diagnosis)| diagnosis)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_refusal_of_an_eks_control_plane_leads_to_the_host_network() {
        let error =
            r#"failed calling webhook "probe": Post "https://guard.svc:443/mutate": Address is not allowed"#;
        assert!(super::of_failed_call(error).cure.starts_with("set hostNetwork"));
    }
}
