//! The features of the published crates, as cargo reads them.

use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::Value;

/// Each feature, and the features of these crates that it turns on.
pub(crate) fn list() -> anyhow::Result<Vec<String>> {
    let output = Command::new("cargo")
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cargo metadata failed: {errors}");
    let metadata: Value = serde_json::from_slice(&output.stdout)?;

    let mut lines = Vec::new();
    let packages = metadata["packages"].as_array().context("no packages")?;
    for package in packages.iter().filter(|it| it["publish"].is_null()) {
        let name = package["name"].as_str().context("no name")?;
        let features = package["features"].as_object().context("no features")?;
        for (feature, implied) in features {
            lines.push(format!("feature {name}/{feature}"));
            let implied = implied.as_array().into_iter().flatten();
            for other in implied.filter_map(Value::as_str) {
                if features.contains_key(other) || other.starts_with("cache-") {
                    lines.push(format!("feature {name}/{feature} turns on {other}"));
                }
            }
        }
    }
    Ok(crate::sorted(lines))
}
