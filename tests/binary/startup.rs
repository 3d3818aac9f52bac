use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use support::{
    eventually,
    guard::{Guard, serve},
    pki::{Ca, write},
    process::{isolated, run},
    repository,
    review::Answer,
};

use crate::{BINARY, bad_write};

#[test]
fn a_failed_start_says_in_one_line_what_to_fix() {
    let (folder, ca) = (tempfile::tempdir().unwrap(), Ca::new("test"));
    let [certificate, key] = ca.issue(&["127.0.0.1"]).save(folder.path());
    let other_key = write(folder.path(), "other.key", ca.issue(&["127.0.0.1"]).key);
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().to_string();
    for (args, advice) in [
        (vec!["--mod=audit"], "a similar argument exists: '--mode'"),
        (vec!["--mode=fix"], "[possible values: repair, reject, audit]"),
        (vec!["--rule=phase=off"], "there is no rule 'phase'; the rules are phase-reverted,"),
        (vec!["--rule=exit-closed"], "write RULE=enforce, RULE=audit or RULE=off"),
        (vec!["--tls-cert", &certificate], "--tls-key"),
        (
            vec!["--tls-cert", &certificate, "--tls-key", "missing.key"],
            "cannot read --tls-key missing.key: No such file",
        ),
        (vec!["--tls-cert", &certificate, "--tls-key", &other_key], "the key does not match"),
        (vec!["--tls-cert", &certificate, "--tls-key", &certificate], "PKCS#8, SEC1 or RSA"),
        (vec!["--tls-cert", &key, "--tls-key", &key], "no PEM certificate"),
        (vec!["--client-ca", &key], "cannot use --client-ca"),
        (vec!["--listen", &busy], "choose another address with --listen"),
        (vec!["--admin-listen", &busy], "choose another address with --admin-listen"),
        (vec!["--tls-secret=ca"], "set KUBECONFIG"),
    ] {
        let output = serve(BINARY).current_dir(&folder).args(&args).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && said.lines().count() == 1 && said.contains(advice),
            "{args:?}: {said}"
        );
    }
}

#[test]
fn with_no_flags_it_serves_from_any_folder_and_its_curl_line_shows_a_repair() {
    let folder = tempfile::tempdir().unwrap();
    let first_start = Guard::spawn(serve(BINARY).current_dir(&folder), "");
    eventually("the line is printed", || first_start.process.stdout().contains("curl "));
    let stdout = first_start.process.stdout();
    let curl = stdout.lines().find(|line| line.starts_with("curl ")).unwrap();
    let answer = Answer::parse(run(isolated("sh").args(["-c", curl]).current_dir(&folder)).as_bytes());
    assert_eq!(answer.rules("repaired"), ["exit-overwritten", "phase-reverted"]);
    for key in ["certs/ca.key", "certs/tls.key"] {
        assert_eq!(fs::metadata(folder.path().join(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    let ca = fs::read_to_string(folder.path().join("certs/ca.crt")).unwrap();
    assert!(Guard::spawn(serve(BINARY).current_dir(&folder), &ca).ask("mutate", bad_write()).allowed());
}

#[test]
fn certs_issues_for_the_given_names_and_keeps_its_ca() {
    let folder = tempfile::tempdir().unwrap();
    let certs = |name: &str| {
        isolated(BINARY).current_dir(&folder).args(["certs", "--out=a/b", "--name", name]).output().unwrap()
    };
    let start = |ca: &str| {
        Guard::spawn(
            serve(BINARY).current_dir(&folder).args(["--tls-cert=a/b/tls.crt", "--tls-key=a/b/tls.key"]),
            ca,
        )
    };
    assert!(certs("guard.example.svc").status.success());
    let ca = fs::read_to_string(folder.path().join("a/b/ca.crt")).unwrap();
    let refusal = support::http::connect(&start(&ca).address, &ca).unwrap_err();
    assert!(refusal.to_string().contains("guard.example.svc"), "{refusal}");

    assert!(certs("127.0.0.1").status.success());
    assert!(start(&ca).ask("mutate", bad_write()).allowed());
    assert!(
        String::from_utf8(certs("not a name").stderr)
            .unwrap()
            .contains("neither a DNS name nor an IP address")
    );
}

#[test]
fn every_flag_has_a_variable_and_is_documented() {
    let docs = fs::read_to_string(repository().join("docs/configuration.md")).unwrap();
    for command in ["serve", "certs", "check", "doctor", "record", "why", "witness"] {
        let help = run(Command::new(BINARY).args([command, "--help"]));
        let lines = help.lines().map(str::trim).map(|line| {
            line.split_once(", --").filter(|(short, _)| short.len() == 2).map_or(line, |_| &line[4..])
        });
        let flags = lines.filter_map(|line| line.strip_prefix("--")?.split(' ').next());
        for flag in flags.filter(|flag| *flag != "help") {
            let variable = format!("POD_STATUS_GUARD_{}=", flag.to_uppercase().replace('-', "_"));
            // `record` has flags of these names, with other meanings.
            let help = help.replace("_WHY_", "_");
            assert!(help.contains(&variable) && docs.contains(&format!("`--{flag}")), "{command} --{flag}");
        }
    }
}
