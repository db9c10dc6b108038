//! Asks before something that cannot be undone.

use std::io::{self, IsTerminal, Write};

use crate::error::{Error, Result};

/// Whether the user has agreed in advance, with `--yes`.
#[derive(Clone, Copy)]
pub(crate) enum Consent {
    Given,
    Ask,
}

impl Consent {
    /// Fails unless the user agrees to `effect`, which completes "This will".
    pub(crate) fn require(self, effect: &str) -> Result<()> {
        if let Self::Given = self {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Error::Unconfirmed(format!(
                "this would {effect}. There is no terminal to ask on, so add --yes to go ahead"
            )));
        }
        _ = write!(io::stderr(), "This will {effect}. Go ahead? [y/N] ");
        let answer = io::stdin().lines().next().and_then(Result::ok);
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::Unconfirmed(
                "cancelled, and nothing was changed".into(),
            )),
        }
    }
}
