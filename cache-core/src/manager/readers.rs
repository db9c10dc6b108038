//! Tells the read path under which settings the manager's code reads each cache.

use percent_encoding::percent_decode_str;

use super::handle::Shared;
use crate::nested::{InputPolicy, Readers};

impl Readers for Shared {
    fn input_policy(&self, cache: &str, has_body: bool) -> Option<InputPolicy> {
        let name = percent_decode_str(cache).decode_utf8().ok()?;
        self.bindings.lock().input_policy(&name, has_body)
    }
}
