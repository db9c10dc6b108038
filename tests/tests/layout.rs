//! The imports of each crate point one way, between its folders and inside each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `cache-core` from the top down, as in the manual. A folder may import only those in later rows.
const ROWS: &[&[&str]] = &[
    &["api"],
    &["manager"],
    &["write_behind"],
    &["read", "write"],
    &["audit"],
    &["context"],
    &["instance"],
    &["l1", "l2"],
    &["nested", "origin", "queries"],
    &["entry"],
    &["config", "telemetry"],
    &["store"],
    &["runtime"],
];

/// The path of a module, such as `["read", "path"]`.
type Module = Vec<String>;

#[test]
fn a_folder_imports_only_the_rows_below_it() {
    let row = |module: &Module| ROWS.iter().position(|row| row.contains(&&*module[0]));
    let imports = imports("cache-core");
    assert!(
        imports.len() > 500,
        "only {} imports were found",
        imports.len()
    );
    for (from, to) in imports.iter().filter(|(from, to)| from[0] != to[0]) {
        let own = row(from).expect("each folder has a row");
        assert!(row(to).is_none_or(|it| it > own), "{from:?} imports {to:?}");
    }
}

#[test]
fn the_modules_of_a_folder_do_not_import_one_another_in_a_circle() {
    for name in [
        "core", "macros", "settings", "redis", "web", "cli", "postgres", "sqlx",
    ] {
        assert_no_circle(&format!("cache-{name}"));
    }
}

fn assert_no_circle(package: &str) {
    let mut siblings = BTreeMap::<Module, BTreeSet<Module>>::new();
    for (from, to) in imports(package) {
        if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
            siblings
                .entry(from[..=fork].to_vec())
                .or_default()
                .insert(to[..=fork].to_vec());
        }
    }
    // Take away the modules that import none of the rest, until only circles could be left.
    while let Some(leaf) = siblings
        .iter()
        .find(|(_, to)| to.iter().all(|it| !siblings.contains_key(it)))
    {
        siblings.remove(&leaf.0.clone());
    }
    assert!(
        siblings.is_empty(),
        "{package} has a circle among {:#?}",
        siblings.keys()
    );
}

/// Each `crate::` or `super::` path in the source, with the module that has it.
fn imports(package: &str) -> Vec<(Module, Module)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{package}/src"));
    let mut imports = Vec::new();
    for file in files(&root) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = path.iter().map(|it| it.to_str().unwrap().to_owned());
        let module: Module = parts.filter(|it| it != "mod").collect();
        if module
            .iter()
            .any(|it| ["lib", "main", "tests", "interleavings"].contains(&&**it))
        {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code.lines().filter(|it| !it.trim_start().starts_with("//"));
        let is_in_path = |it: char| it.is_alphanumeric() || "_:".contains(it);
        for word in lines.flat_map(|line| line.split(move |it| !is_in_path(it))) {
            let mut parts = word
                .split("::")
                .filter(|it| !it.is_empty())
                .map(str::to_owned);
            let mut target = match parts.next().as_deref() {
                Some("crate") => Module::new(),
                Some("super") => module[..module.len() - 1].to_vec(),
                _ => continue,
            };
            target.extend(parts);
            imports.extend((!target.is_empty()).then(|| (module.clone(), target)));
        }
    }
    imports
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    paths
        .flat_map(|it| if it.is_dir() { files(&it) } else { vec![it] })
        .collect()
}
