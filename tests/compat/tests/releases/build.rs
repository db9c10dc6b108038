//! Builds the peer from each release.
//!
//! A release is unpacked with its own lock file and built in the working tree's build directory.
//! It reuses each dependency whose version and features have not changed since.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::RELEASES;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// One build of the peer.
pub(crate) struct Program {
    /// The end of the version that it prints, by which a test knows that it runs the right one.
    pub(crate) version: String,
    pub(crate) path: PathBuf,
}

pub(crate) fn working_tree() -> Program {
    Program {
        version: env!("CARGO_PKG_VERSION").into(),
        path: env!("CARGO_BIN_EXE_peer").into(),
    }
}

pub(crate) fn releases() -> &'static [Program] {
    // A failure is kept too, so that each test reports the cause.
    static BUILT: LazyLock<Result<Vec<Program>, String>> =
        LazyLock::new(|| RELEASES.iter().copied().map(build).collect());
    BUILT.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

fn build(commit: &str) -> Result<Program, String> {
    let name = format!("peer-{commit}");
    let workspace = Path::new(SCRATCH).join(commit);
    if !workspace.exists() {
        unpack(commit, &workspace)?;
    }
    add_peer(&workspace, &name);

    let mut cargo = Command::new(env!("CARGO"));
    // These describe the running test. Some build scripts watch them, and would run again.
    for (variable, _) in env::vars_os() {
        let text = variable.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    let messages = run(cargo
        .current_dir(&workspace)
        .args(["build", "--workspace", "--all-features", "--example", &name])
        .args(["--message-format=json-render-diagnostics", "--target-dir"])
        .arg(Path::new(SCRATCH).parent().unwrap()))?;
    let path = messages.lines().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    });
    Ok(Program {
        version: format!("+{commit}"),
        path: path.ok_or("cargo built no program")?,
    })
}

fn unpack(commit: &str, workspace: &Path) -> Result<(), String> {
    let scratch = tempfile::tempdir_in(SCRATCH).unwrap();
    let (archive, tree) = (scratch.path().join("tar"), scratch.path().join("tree"));
    run(Command::new("git")
        .current_dir(Path::new(PACKAGE).join("../.."))
        .args(["archive", "--prefix=tree/", commit, "--output"])
        .arg(&archive))
    .map_err(|error| {
        format!(
            "These tests need the release at commit {commit}. \
             In a shallow clone, run `git fetch --unshallow`.\n{error}"
        )
    })?;
    run(Command::new("tar")
        .current_dir(&scratch)
        .arg("-xf")
        .arg(&archive))?;

    // Cargo tells crates apart by their version and their path within the workspace. Without a
    // version of its own, a release would share its build products with the working tree.
    let manifest = tree.join("Cargo.toml");
    let text = fs::read_to_string(&manifest).unwrap();
    let line = text.lines().find(|it| it.starts_with("version = "));
    let line = line.ok_or("the workspace has no version")?;
    let marked = format!("{}+{commit}\"", line.trim_end_matches('"'));
    fs::write(&manifest, text.replacen(line, &marked, 1)).unwrap();

    match fs::rename(&tree, workspace) {
        Err(error) if !workspace.exists() => Err(error.to_string()),
        // Another test process may have been first.
        _ => Ok(()),
    }
}

/// Each folder in `examples` is a member of the workspace.
fn add_peer(workspace: &Path, name: &str) {
    let manifest = include_str!("../../peer.toml")
        .replace("{name}", name)
        .replace("{source}", &format!("{PACKAGE}/src"));
    let folder = workspace.join("examples/peer");
    fs::create_dir_all(&folder).unwrap();
    let file = tempfile::NamedTempFile::new_in(&folder).unwrap();
    fs::write(&file, manifest).unwrap();
    file.persist(folder.join("Cargo.toml")).unwrap();
}

/// Gives the command's output.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output();
    let output = output.map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} failed:\n{errors}"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
