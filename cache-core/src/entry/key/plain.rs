//! Tells from its name whether a type shows serde all that it holds.

/// The crates whose types hide nothing, unless they hold a type that does.
const CRATES: [&str; 14] = [
    "core",
    "alloc",
    "std",
    "cache_core",
    "bigdecimal",
    "bytes",
    "chrono",
    "indexmap",
    "jiff",
    "rust_decimal",
    "serde_json",
    "time",
    "url",
    "uuid",
];

pub(super) fn is_plain(type_name: &str) -> bool {
    first_other_path(type_name).is_none()
}

/// `printed` without the name of its own type around it, so that a newtype looks like its inside.
pub(super) fn unwrap_newtype<'a>(printed: &'a str, type_name: &str) -> &'a str {
    let inside = || {
        let (name, inside) = printed.strip_suffix(')')?.split_once('(')?;
        let module = first_other_path(type_name)?.strip_suffix(name)?;
        module.ends_with("::").then_some(inside)
    };
    inside().unwrap_or(printed)
}

fn first_other_path(type_name: &str) -> Option<&str> {
    let mut paths = type_name.split(['<', '>', '(', ')', '[', ']', '&', ',', ';', ' ']);
    paths.find(|path| {
        path.split_once("::")
            .is_some_and(|it| !CRATES.contains(&it.0))
    })
}
