//! Words a server's refusal of a command as an error that names the remedy.

use cache_core::store::StoreError;

use crate::connection::CommandError;
use crate::error::misconfigured;

const REMEDY: &str = "the cache needs it, so turn it on or choose a service that has it";

/// Converts the error. If `command` was denied, rejected or is unknown, the text names it as an ACL rule
/// does.
pub(super) fn name_command(command: &str, error: CommandError) -> StoreError {
    let command = command.to_lowercase();
    match error {
        CommandError::Denied { .. } => {
            denied(&format!("the command {command}"), &format!("+{command}"))
        }
        CommandError::UnknownCommand => {
            misconfigured(format!("Redis has no command {command}: {REMEDY}"))
        }
        CommandError::Rejected(text) => {
            misconfigured(format!("{text}, to the command {command}: {REMEDY}"))
        }
        error => error.into(),
    }
}

pub(super) fn denied(what: &str, rule: &str) -> StoreError {
    misconfigured(format!("the Redis user's ACL denies {what}: add {rule}"))
}
