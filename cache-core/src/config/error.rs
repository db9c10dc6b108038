//! What is wrong with a config, and where.

use std::fmt::{self, Display};
use std::path::Path;

use cache_settings::Problem;

/// A config that cannot be used. Its text names the setting, as in `caches.products.l2_ttl`, and
/// quotes no value: a misplaced line may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
}

impl ConfigError {
    pub(super) fn in_toml(error: &toml::de::Error, text: &str) -> Self {
        let before = error.span().and_then(|span| text.get(..span.start));
        let message = match before {
            Some(before) => format!("line {}: {}", before.split('\n').count(), error.message()),
            None => error.message().to_owned(),
        };
        Self { message }
    }

    /// Two tables of `[caches]` whose names look alike.
    pub(super) fn tables_alike(first: &str, second: &str) -> Self {
        let (first, second) = (Section::Cache(first), Section::Cache(second));
        Self {
            message: format!("`{first}` and `{second}` name the same cache; keep one of them"),
        }
    }

    /// Two caches whose names look like that of `table`.
    pub(super) fn caches_alike(table: &str, first: &str, second: &str) -> Self {
        let table = Section::Cache(table);
        Self {
            message: format!(
                "`{table}` could mean the cache {first:?} or {second:?}, since case and punctuation \
                 do not count; rename one of the two caches"
            ),
        }
    }

    pub(super) fn in_file(path: &Path, cause: &dyn Display) -> Self {
        Self {
            message: format!("{}: {cause}", path.display()),
        }
    }
}

/// A table of the config.
#[derive(Clone, Copy)]
pub(super) enum Section<'a> {
    Top,
    Defaults,
    Cache(&'a str),
}

impl Section<'_> {
    pub(super) fn error(self, setting: &str, problem: Problem) -> ConfigError {
        let message = match self {
            Self::Top => format!("`{}` {problem}", Name(setting)),
            _ => format!("`{self}.{}` {problem}", Name(setting)),
        };
        ConfigError { message }
    }
}

impl Display for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Top => Ok(()),
            Self::Defaults => f.write_str("defaults"),
            Self::Cache(name) => write!(f, "caches.{}", Name(name)),
        }
    }
}

/// One segment of a setting's path, quoted where TOML would quote it.
struct Name<'a>(&'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !self.0.is_empty() && self.0.chars().all(bare) {
            f.write_str(self.0)
        } else {
            write!(f, "{:?}", self.0)
        }
    }
}
