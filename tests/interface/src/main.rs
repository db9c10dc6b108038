//! `cache-interface DOCS MACROS` prints the public interface, one fact to a line.
//!
//! `DOCS` is the folder with rustdoc's JSON, and `MACROS` the built `cache-macros`. Each fact comes
//! from the code itself, and none depends on the private modules that the code is in.

mod features;
mod items;
mod macros;
mod settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use cache_core::{CacheManager, MemoryStore};
use cache_web::Endpoint;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [docs, macro_library] = &arguments[..] else {
        bail!("usage: cache-interface DOCS MACROS");
    };
    let builder = CacheManager::builder().store(MemoryStore::new());
    let caches = builder.build().await?;
    caches.cache::<u8>("any").get(&0).await;
    let _feed = caches.register_feed("any");

    let sections = [
        items::list(docs)?,
        macros::list(docs, macro_library)?,
        features::list()?,
        settings::list(&caches.settings("any").context("the cache is in use")?)?,
        metrics(&caches),
        routes(),
    ];
    println!("{}", sections.concat().join("\n"));
    Ok(())
}

/// The type of each metric, and each series with its labels.
fn metrics(caches: &CacheManager) -> Vec<String> {
    let text = caches.prometheus_text();
    let lines = text.lines().filter(|it| !it.starts_with("# HELP"));
    let describe = |line: &str| {
        let series = || line.split(' ').next().unwrap_or(line);
        let fact = line.strip_prefix("# TYPE ").unwrap_or_else(series);
        format!("metric {fact}")
    };
    sorted(lines.map(describe))
}

fn routes() -> Vec<String> {
    let endpoints = Endpoint::ALL.iter();
    sorted(endpoints.map(|it| format!("route {} {}", it.method(), it.path())))
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

fn read_json(path: &Path) -> anyhow::Result<serde_json::Value> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(serde_json::from_slice(&text)?)
}
