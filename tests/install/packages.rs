use std::process::Command;

use support::{
    manifests::{helm, parse},
    process::{run, tool},
    repository,
};

#[test]
fn the_packaged_crate_has_every_file_that_the_source_includes() {
    let listed = run(Command::new(env!("CARGO")).current_dir(repository()).args([
        "package",
        "--list",
        "--allow-dirty",
        "--locked",
    ]));
    let included = run(Command::new("grep").current_dir(repository()).args([
        "-rhoE",
        r#"include_(str|bytes)!\("[^"]+"#,
        "src",
    ]));
    for path in
        included.lines().map(|line| line.rsplit("../").next().unwrap()).chain(["Cargo.lock", "LICENSE"])
    {
        assert!(listed.lines().any(|file| file == path), "{path}");
    }
    assert!(!listed.contains(".key"));
}

#[test]
fn actionlint_accepts_the_workflows() {
    let workflows = ["ci", "release"].map(|name| repository().join(format!(".github/workflows/{name}.yaml")));
    run(Command::new(tool("actionlint", "actionlint"))
        .arg("-shellcheck")
        .arg(tool("shellcheck", "shellcheck"))
        .args(workflows));
}

#[test]
fn a_release_needs_one_version_in_the_tag_the_crate_and_the_chart() {
    let copy = tempfile::tempdir().unwrap();
    let files = ["Cargo.toml", "scripts/release", "manifests/chart/Chart.yaml"];
    run(Command::new("cp").current_dir(repository()).arg("--parents").args(files).arg(copy.path()));
    let complaint = |tag: &str| {
        let output =
            Command::new("bash").arg(copy.path().join(files[1])).args(["check", tag]).output().unwrap();
        assert_eq!(output.status.success(), output.stderr.is_empty());
        String::from_utf8(output.stderr).unwrap()
    };
    let tag = concat!("v", env!("CARGO_PKG_VERSION"));
    assert_eq!(complaint(tag), "");
    assert!(complaint("v0.0.1").contains("the tag is v0.0.1"));
    let chart = read(files[2]);
    for field in ["version", "appVersion"] {
        std::fs::write(
            copy.path().join(files[2]),
            chart.replace(&format!("\n{field}: "), &format!("\n{field}: 1")),
        )
        .unwrap();
        assert!(complaint(tag).contains(&format!("the chart's {field} is not")));
    }
    assert!(read("CHANGELOG.md").contains(&format!("\n## {}\n", &tag[1..])));
}

#[test]
fn the_packaged_chart_has_its_licence_and_a_readme_with_every_value() {
    let folder = tempfile::tempdir().unwrap();
    run(helm().args(["package", "manifests/chart", "--destination"]).arg(folder.path()));
    let archive = folder.path().join(concat!("pod-status-guard-", env!("CARGO_PKG_VERSION"), ".tgz"));
    assert_eq!(
        run(Command::new("tar").arg("-xOzf").arg(&archive).arg("pod-status-guard/LICENSE")),
        read("LICENSE")
    );

    let readme = run(helm().args(["show", "readme"]).arg(&archive));
    let section = |title: &str| readme.split("\n## ").find(|section| section.starts_with(title)).unwrap();
    let values = parse(&read("manifests/chart/values.yaml")).remove(0);
    for (title, values) in
        [("The guard", &values), ("The recorder", &values["recorder"]), ("The witness", &values["witness"])]
    {
        for name in values.as_object().unwrap().keys() {
            let is_named =
                [format!("`{name}`"), format!("`{name}.")].iter().any(|it| section(title).contains(it));
            assert!(is_named || ["recorder", "witness"].contains(&&**name), "{title}: {name}");
        }
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}
