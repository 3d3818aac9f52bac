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
const NO_WITNESS: Diagnosis = Diagnosis {
    cause: "exits that the kubelet loses on those nodes stay unknown",
    cure: "remove what the reason names; the witness needs the privileged Pod Security level and the runtime's socket",
};
const NO_CRITICAL_QUOTA: Diagnosis = Diagnosis {
    cause: "this cluster, like GKE, admits a system priority class only where a ResourceQuota names it",
    cure: "upgrade the chart, which makes that quota, or clear the class with --set witness.priorityClassName=",
};
const NO_SCC: Diagnosis = Diagnosis {
    cause: "no SecurityContextConstraints of OpenShift let the witness's account mount a host's directory as root",
    cure: "upgrade the chart, which grants that where it sees OpenShift, or run in the witness's namespace: \
        oc adm policy add-scc-to-user privileged -z ACCOUNT",
};
const POD_SECURITY: Diagnosis = Diagnosis {
    cause: "the Pod Security level of the witness's namespace forbids a host's directory",
    cure: "kubectl label --overwrite namespace NAMESPACE pod-security.kubernetes.io/enforce=privileged",
};
const NO_SOCKET: Diagnosis = Diagnosis {
    cause: "the runtime's socket is not in the mounted directory, or has an unusual name",
    cure: "set witness.runtimeDirectory and witness.runtimeEndpoint to the host's paths; \
        the kubelet's --container-runtime-endpoint has the socket",
};
const SOCKET_DENIED: Diagnosis = Diagnosis {
    cause: "SELinux, or a user other than root, keeps the witness from the runtime's socket",
    cure: "set witness.seLinuxType=spc_t, and leave runAsUser at 0",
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
    first_match(error, &signs).unwrap_or(UNKNOWN)
}

/// Reads why a node has no working witness: its DaemonSet's Event, or its pod's own account.
pub fn of_failed_witness(failure: &str) -> Diagnosis {
    let signs: [(&[&str], Diagnosis); 5] = [
        (&["insufficient quota to match these scopes"], NO_CRITICAL_QUOTA),
        (&["security context constraint"], NO_SCC),
        (&["violates PodSecurity"], POD_SECURITY),
        (&["Permission denied"], SOCKET_DENIED),
        (&["found no runtime's socket", "No such file", "does not speak CRI"], NO_SOCKET),
    ];
    first_match(failure, &signs).unwrap_or(NO_WITNESS)
}

fn first_match(text: &str, signs: &[(&[&str], Diagnosis)]) -> Option<Diagnosis> {
    let found = signs.iter().find(|(signs, _)| signs.iter().any(|sign| text.contains(sign)));
    found.map(|(_, diagnosis)| *diagnosis)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_socket_that_is_missing_or_denied_has_its_own_cure() {
        for (failure, cure) in [
            ("found no runtime's socket; mount its directory", "set witness.runtimeDirectory"),
            (
                "cannot connect to /run/a.sock: No such file or directory (os error 2)",
                "set witness.runtimeDirectory",
            ),
            (
                "cannot connect to /run/crio/crio.sock: Permission denied (os error 13)",
                "set witness.seLinuxType",
            ),
        ] {
            assert!(super::of_failed_witness(failure).cure.starts_with(cure), "{failure}");
        }
    }

    #[test]
    fn the_refusal_of_an_eks_control_plane_leads_to_the_host_network() {
        let error =
            r#"failed calling webhook "probe": Post "https://guard.svc:443/mutate": Address is not allowed"#;
        assert!(super::of_failed_call(error).cure.starts_with("set hostNetwork"));
    }
}
