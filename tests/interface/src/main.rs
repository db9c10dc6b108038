//! Prints the items of the rustdoc JSON files in its arguments, then the names that are part of the
//! interface without being items.

use anyhow::Context;
use cache_core::{CacheManager, MemoryStore};
use cache_web::Endpoint;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    for path in std::env::args_os().skip(1) {
        let items = public_api::Builder::from_rustdoc_json(path)
            .omit_blanket_impls(true)
            .build()?;
        let lines = items.items().map(ToString::to_string);
        // Of the auto traits, these two are promised.
        let incidental = ["::Freeze for", "Unpin for", "UnwindSafe for"];
        for line in lines.filter(|line| !incidental.iter().any(|it| line.contains(it))) {
            println!("{line}");
        }
    }

    let builder = CacheManager::builder().store(MemoryStore::new());
    let caches = builder.build().await?;
    caches.cache::<u8>("any").get(&0).await;
    let settings = serde_json::to_value(caches.settings("any"))?;
    for (name, default) in settings.as_object().context("settings are a table")? {
        println!("setting {name} = {default}");
    }
    let metrics = caches.prometheus_text();
    for line in metrics.lines().filter(|it| !it.starts_with("# HELP")) {
        let series = || line.split(' ').next().unwrap_or(line);
        println!(
            "metric {}",
            line.strip_prefix("# TYPE ").unwrap_or_else(series)
        );
    }
    for endpoint in Endpoint::ALL {
        println!("route {} {}", endpoint.method(), endpoint.path());
    }
    Ok(())
}
