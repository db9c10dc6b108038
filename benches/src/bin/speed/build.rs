//! What 100 annotated functions, each with a value type of its own, add to a build.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use cache_benches::bench::Bench;
use cache_benches::race::{Outcome, median};

const FUNCTIONS: usize = 100;
const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/hundred");

const MANIFEST: &str = r#"
[package]
name = "hundred"
edition = "2024"

[workspace]

[dependencies]
cache-core = { path = "../../../cache-core" }
serde = { version = "1", features = ["derive"] }
tokio = { version = "1", features = ["macros", "rt"] }

[profile.dev]
incremental = false

[profile.release]
strip = true
"#;

/// The first function is always annotated, so that the library itself is in both programs.
fn source(annotated: usize) -> String {
    let function = |n| {
        let attribute = format!("#[cache_core::cacheable(cache = \"c{n}\")]");
        let attribute = if n <= annotated { &attribute } else { "" };
        format!(
            "#[derive(Clone, serde::Serialize, serde::Deserialize)]
            struct V{n} {{ id{n}: u64, name{n}: String, shelves{n}: Vec<u32> }}
            {attribute}
            async fn f{n}(name: &str, id: u64) -> std::io::Result<Option<V{n}>> {{
                Ok(Some(V{n} {{ id{n}: id, name{n}: name.into(), shelves{n}: vec![] }}))
            }}\n"
        )
    };
    let call = |n| format!("std::hint::black_box(f{n}(\"acme\", 7).await.unwrap());\n");
    let functions: String = (0..=FUNCTIONS).map(function).collect();
    let calls: String = (0..=FUNCTIONS).map(call).collect();
    format!(
        "{functions}
        #[tokio::main(flavor = \"current_thread\")]
        async fn main() {{
            cache_core::CacheManager::builder().build().await.unwrap().install().unwrap();
            {calls}
        }}"
    )
}

/// The seconds that the program's own crate takes to build.
fn build(profile: &str, annotated: usize) -> f64 {
    fs::write(Path::new(PROJECT).join("src/main.rs"), source(annotated)).expect("a source file");
    let (start, mut cargo) = (Instant::now(), Command::new("cargo"));
    cargo.args([
        "build",
        "--quiet",
        "--target-dir",
        "target",
        "--profile",
        profile,
    ]);
    assert!(
        cargo
            .current_dir(PROJECT)
            .status()
            .expect("cargo")
            .success()
    );
    start.elapsed().as_secs_f64()
}

pub fn run(_: &Bench) -> Vec<Outcome> {
    let project = Path::new(PROJECT);
    fs::create_dir_all(project.join("src")).expect("a folder");
    fs::write(project.join("Cargo.toml"), MANIFEST).expect("a manifest");
    println!("\n{FUNCTIONS} functions, plain and annotated");
    for profile in ["dev", "release"] {
        build(profile, 0);
        let [plain, annotated] = [0, FUNCTIONS].map(|annotated| {
            let seconds = median((0..3).map(|_| build(profile, annotated)));
            let size = fs::metadata(project.join("target/release/hundred"));
            (seconds, size.map_or(0, |it| it.len() >> 10))
        });
        println!(
            "  {profile} build: {:.1} s and {:.1} s",
            plain.0, annotated.0
        );
        if profile == "release" {
            println!(
                "  stripped program: {} KiB and {} KiB",
                plain.1, annotated.1
            );
        }
    }
    Vec::new()
}
