//! The public items, by the paths that a user writes.
//!
//! rustdoc names a type of another crate, or a private one, by the module that defines it, and lists
//! methods by their `impl` blocks. Both change when code moves, so neither reaches the list.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use public_api::tokens::Token;
use public_api::{PublicApi, PublicItem};
use serde_json::Value;

const LIBRARIES: [&str; 5] = [
    "cache_core",
    "cache_postgres",
    "cache_redis",
    "cache_sqlx",
    "cache_web",
];

/// Of the auto traits, only `Send` and `Sync` are promised.
const INCIDENTAL: [&str; 3] = ["::Freeze for", "Unpin for", "UnwindSafe for"];

/// Stands for what a signature mentions and a user cannot name, such as a sealing trait.
const PRIVATE: &str = "{private}";

pub(crate) fn list(docs: &Path) -> anyhow::Result<Vec<String>> {
    let (mut paths, mut lines) = (PublicPaths::default(), Vec::new());
    for library in LIBRARIES {
        let file = docs.join(format!("{library}.json"));
        let json = crate::read_json(&file)?;
        let builder = public_api::Builder::from_rustdoc_json(file);
        let api = builder.omit_blanket_impls(true).build()?;
        paths.add(&api, &json);
        lines.extend(describe(&api, &json));
    }
    lines.retain(|(_, line)| !INCIDENTAL.iter().any(|it| line.contains(it)));
    let public = |(owner, line): &(String, String)| (paths.rewrite(owner), paths.rewrite(line));
    let lines: BTreeSet<_> = lines.iter().map(public).collect();
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}

/// The line of each item, after the path to sort it under.
fn describe(api: &PublicApi, json: &Value) -> Vec<(String, String)> {
    let is_inherent_impl = |item: &&PublicItem| {
        let block = &json["index"][item.id().0.to_string()]["inner"]["impl"];
        block.is_object() && block["trait"].is_null()
    };
    let blocks = api.items().filter(is_inherent_impl);
    let blocks: HashMap<_, _> = blocks.map(|it| (it.id(), it.to_string())).collect();

    let items = api.items().filter(|it| !blocks.contains_key(&it.id()));
    let describe = |item: &PublicItem| {
        let line = item.to_string();
        let subject = match line.rsplit_once(" for ") {
            Some((_, implementor)) if line.starts_with("impl") => first_path(implementor),
            _ => None,
        };
        let subject = subject.or(first_path(&line)).unwrap_or("").to_owned();
        // The bounds of a block hold for each of its methods.
        match item.parent_id().and_then(|id| blocks.get(&id)) {
            Some(block) if block.starts_with("impl<") => (subject, format!("{line} in {block}")),
            _ => (subject, line),
        }
    };
    items.map(describe).collect()
}

/// The public path of each item, under that path itself and under the path that defines it.
#[derive(Default)]
struct PublicPaths(HashMap<String, String>);

impl PublicPaths {
    fn add(&mut self, api: &PublicApi, json: &Value) {
        for item in api.items() {
            let line = item.to_string();
            let is_impl = |token: &Token| matches!(token, Token::Keyword(word) if word == "impl");
            if item.tokens().next().is_some_and(is_impl) {
                continue;
            }
            let Some(public) = first_path(&line) else {
                continue;
            };
            self.0.insert(public.to_owned(), public.to_owned());
            if let Some(parts) = json["paths"][item.id().0.to_string()]["path"].as_array() {
                let parts: Vec<_> = parts.iter().filter_map(Value::as_str).collect();
                let defined = self.0.entry(parts.join("::"));
                defined.or_insert_with(|| public.to_owned());
            }
        }
    }

    fn rewrite(&self, line: &str) -> String {
        let public = |piece| match self.0.get(piece) {
            Some(public) => public,
            None if is_ours(piece) => PRIVATE,
            None => piece,
        };
        pieces(line).map(public).collect()
    }
}

fn first_path(line: &str) -> Option<&str> {
    pieces(line).find(|it| is_ours(it))
}

fn is_ours(path: &str) -> bool {
    LIBRARIES.contains(&path.split("::").next().unwrap_or(path))
}

/// Cuts a line into paths and the single characters between them.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let in_path = |it: char| it.is_alphanumeric() || it == '_' || it == ':';
        let path = rest.split(|it| !in_path(it)).next()?.trim_end_matches(':');
        let piece;
        (piece, rest) = rest.split_at(path.len().max(first.len_utf8()));
        Some(piece)
    })
}
