//! The arguments of each macro, from the error that it gives for an unknown one.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Context;

/// What a macro may be put on. It names its arguments only on the kind that it accepts.
const ITEMS: [&str; 2] = ["async fn probe() {}", "const PROBE: fn(id: u64) -> u64;"];

pub(crate) fn list(docs: &Path, library: &Path) -> anyhow::Result<Vec<String>> {
    let json = crate::read_json(&docs.join("cache_macros.json"))?;
    let items = json["index"].as_object().context("no index")?.values();
    let mut lines = Vec::new();
    for item in items.filter(|it| it["inner"]["proc_macro"].is_object()) {
        let name = item["name"].as_str().context("a macro without a name")?;
        let errors = compile_with_unknown_argument(name, library)?;
        let (_, known) = (errors.lines())
            .find_map(|line| line.split_once("has no argument `unknown`; it takes "))
            .with_context(|| format!("#[{name}] did not list its arguments:\n{errors}"))?;
        let arguments = known.split('`').skip(1).step_by(2);
        lines.extend(arguments.map(|argument| format!("argument #[{name}({argument})]")));
    }
    Ok(crate::sorted(lines))
}

/// Gives the compiler's errors.
fn compile_with_unknown_argument(name: &str, library: &Path) -> anyhow::Result<String> {
    let folder = tempfile::tempdir()?;
    let source = ITEMS.map(|item| format!("#[cache_macros::{name}(unknown = 0)] {item}\n"));
    std::fs::write(folder.path().join("probe.rs"), source.concat())?;
    let mut dependency = OsString::from("--extern=cache_macros=");
    dependency.push(library);
    let output = Command::new("rustc")
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args([dependency, folder.path().join("probe.rs").into()])
        .arg("--out-dir")
        .arg(folder.path())
        .output()?;
    Ok(String::from_utf8(output.stderr)?)
}
