//! A setting's value as its source gave it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// Every setting is parsed from text, since environment variables give nothing else. Booleans and
/// numbers are converted to text first.
pub(super) enum Scalar {
    Text(String),
    /// A boolean or a number.
    Literal(String),
}

impl Scalar {
    pub(super) fn as_str(&self) -> &str {
        let (Self::Text(text) | Self::Literal(text)) = self;
        text.trim()
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

macro_rules! literals {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Scalar, E> {
            Ok(Scalar::Literal(value.to_string()))
        }
    )*};
}

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a boolean")
    }

    literals! {
        visit_bool(bool) visit_f64(f64)
        visit_i64(i64) visit_u64(u64) visit_i128(i128) visit_u128(u128)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(text.to_owned()))
    }
}
