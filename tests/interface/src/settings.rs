//! The settings, from the errors that a config gives for an unknown name and for a bad value.

use anyhow::Context;
use cache_core::{Config, Settings};

/// Each setting with the values that it takes, and for those of a cache the built-in value.
pub(crate) fn list(built_in: &Settings) -> anyhow::Result<Vec<String>> {
    let mut lines = Vec::new();
    for name in names("")? {
        if name.starts_with('[') {
            lines.push(format!("config table {name}"));
        } else {
            lines.push(format!("config {name} takes {}", values("", &name)?));
        }
    }

    let built_in = serde_json::to_value(built_in)?;
    for (name, value) in built_in.as_object().context("settings are a table")? {
        lines.push(format!("setting {name} = {value}"));
    }
    // The error leaves out `ttl`, which only stands for two of the others.
    for name in names("[defaults]")?.into_iter().chain(["ttl".into()]) {
        let values = values("[defaults]", &name)?;
        lines.push(format!("setting {name} takes {values}"));
    }
    let mut lines = crate::sorted(lines);
    lines.dedup();
    Ok(lines)
}

fn names(table: &str) -> anyhow::Result<Vec<String>> {
    let names = error_after("expected one of: ", &format!("{table}\nunknown = 0"))?;
    Ok(names.split(", ").map(String::from).collect())
}

fn values(table: &str, name: &str) -> anyhow::Result<String> {
    error_after("must be ", &format!("{table}\n{name} = []"))
}

/// What follows `phrase` in the error for this config.
fn error_after(phrase: &str, toml: &str) -> anyhow::Result<String> {
    let error = Config::from_toml(toml).err();
    let error = error.with_context(|| format!("this is accepted: {toml}"))?;
    let text = error.to_string();
    let (_, rest) = (text.split_once(phrase)).with_context(|| format!("unexpected: {text}"))?;
    Ok(rest.to_owned())
}
