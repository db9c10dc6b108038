//! The commands that a proxy has seen.

use std::fmt;

use bytes::Bytes;

/// A command on its way to the server.
#[derive(Clone)]
pub struct Command {
    /// Its name and arguments.
    pub words: Vec<Bytes>,
}

impl Command {
    /// Its name, in capitals.
    #[must_use]
    pub fn name(&self) -> String {
        let name = self.words.first().map_or(&[][..], |name| name);
        String::from_utf8_lossy(name).to_uppercase()
    }

    /// Whether it is a heartbeat.
    #[must_use]
    pub fn is_heartbeat(&self) -> bool {
        self.words.iter().any(|word| word.starts_with(b"1 echo "))
    }

    /// Whether a cached call sent it, as opposed to a heartbeat or the upkeep of a connection.
    #[must_use]
    pub fn is_call(&self) -> bool {
        const UPKEEP: &str = "AUTH CLIENT CLUSTER HELLO INFO PING QUIT SCRIPT SELECT SUBSCRIBE";
        let name = self.name();
        !self.is_heartbeat() && !UPKEEP.split(' ').any(|upkeep| upkeep == name)
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heads = self
            .words
            .iter()
            .map(|word| word.slice(..word.len().min(48)));
        f.debug_list().entries(heads).finish()
    }
}
