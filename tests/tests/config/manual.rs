use std::fs;
use std::path::{Path, PathBuf};

use cache_core::{CacheManager, Config};
use config::{File, FileFormat};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")])
        .filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "md"))
        .collect()
}

/// Each `toml` block of a page, with the line of its fence.
fn snippets(page: &str) -> Vec<(usize, String)> {
    let mut lines = (1..).zip(page.lines().map(str::trim));
    let mut snippets = Vec::new();
    while let Some((number, _)) = lines.find(|(_, line)| line.starts_with("```toml")) {
        let body = lines.by_ref().map(|(_, line)| line);
        let body: Vec<_> = body.take_while(|line| *line != "```").collect();
        snippets.push((number, body.join("\n")));
    }
    snippets
}

fn is_cargo_manifest(snippet: &str) -> bool {
    snippet.lines().any(|line| line.ends_with("dependencies]"))
}

async fn check(snippet: &str) -> anyhow::Result<()> {
    if is_cargo_manifest(snippet) {
        let source = File::from_str(snippet, FileFormat::Toml);
        config::Config::builder().add_source(source).build()?;
    } else {
        let config = Config::from_toml(snippet)?;
        CacheManager::builder().config(config).build().await?;
    }
    Ok(())
}

#[tokio::test]
async fn every_toml_snippet_of_the_manual_is_accepted() {
    let mut configs = 0;
    for path in pages() {
        for (line, snippet) in snippets(&fs::read_to_string(&path).unwrap()) {
            if let Err(error) = check(&snippet).await {
                panic!("{}:{line}: {error}", path.display());
            }
            configs += usize::from(!is_cargo_manifest(&snippet));
        }
    }
    assert!(configs > 0, "the manual has no config to check");
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
    let text: String = heading.trim().chars().filter(kept).collect();
    text.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_within_the_manual_leads_somewhere() {
    let mut links = 0;
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|it| it.split_once(')'));
        for (target, _) in targets.filter(|(it, _)| !it.contains("://") && !it.contains(' ')) {
            let (file, fragment) = target.split_once('#').unwrap_or((target, ""));
            let path = match file {
                "" => page.clone(),
                _ => page.parent().unwrap().join(file),
            };
            let has_heading = || {
                let text = fs::read_to_string(&path).unwrap();
                let mut headings = text.lines().filter_map(|it| it.strip_prefix('#'));
                headings.any(|it| anchor(it.trim_start_matches('#')) == fragment)
            };
            let exists = path.exists() && (fragment.is_empty() || has_heading());
            assert!(exists, "{} links to {target}", page.display());
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
}
