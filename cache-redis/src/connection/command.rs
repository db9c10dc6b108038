//! A Redis command.

use bytes::Bytes;

/// A name and its arguments.
#[derive(Clone)]
pub(crate) struct Command {
    pub(crate) name: &'static str,
    pub(crate) args: Vec<Bytes>,
}

impl Command {
    pub(crate) fn new(name: &'static str, args: &[&str]) -> Self {
        let args = args
            .iter()
            .map(|arg| Bytes::copy_from_slice(arg.as_bytes()));
        let args = args.collect();
        Self { name, args }
    }

    /// Reads `keys`. The reply may have more values than there are keys, at its end.
    pub(crate) fn mget(mut keys: Vec<Bytes>) -> Self {
        // fred mistakes any reply of three or four values that starts with a word such as "message"
        // for pub/sub, and then gives each later reply to the wrong caller. Padding to five keys
        // avoids that.
        if let 3 | 4 = keys.len() {
            keys.resize(5, keys[0].clone());
        }
        Self {
            name: "MGET",
            args: keys,
        }
    }
}
