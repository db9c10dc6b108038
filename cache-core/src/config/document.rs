//! Reads a config from any serde source.
//!
//! The visitors are written by hand for the sake of their errors. Each error names the path of its
//! setting, which most deserializers do not track. It is also raised while the bad value is being
//! read, so that a deserializer which tracks lines reports the right line.

use std::collections::BTreeMap;
use std::fmt;

use cache_settings::Problem;
use cache_settings::kind::{Kind, TimeSpan};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::choice::AfterFailover;
use super::error::Section;
use super::layers::{Config, check_namespace};
use super::scalar::Scalar;
use super::settings::Settings;

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut config = Self::default();
        Table(&mut config).deserialize(source)?;
        config.validate().map_err(D::Error::custom)?;
        Ok(config)
    }
}

/// What a table of the document is read into.
trait Contents {
    /// What the table should be, as it follows "expected" in an error.
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    /// Reads the value of the key `name`.
    fn entry<'de, D: Deserializer<'de>>(&mut self, name: &str, value: D) -> Result<(), D::Error>;
}

impl Contents for Config {
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of cache settings")
    }

    fn entry<'de, D: Deserializer<'de>>(&mut self, name: &str, value: D) -> Result<(), D::Error> {
        let read = match name {
            "defaults" => {
                return Table(&mut Layer(Section::Defaults, &mut self.defaults)).deserialize(value);
            }
            "caches" => return Table(&mut self.caches).deserialize(value),
            // A number is refused: the deserializer may already have turned `007` into `7`.
            "namespace" => match Scalar::deserialize(value) {
                Ok(Scalar::Text(name)) => check_namespace(self.namespace.insert(name)),
                _ => Err(Problem::Expected("text")),
            },
            "store_timeout" => duration(value).map(|it| self.store_timeout = Some(it)),
            "heartbeat_interval" => duration(value).map(|it| self.heartbeat_interval = Some(it)),
            "after_failover" => {
                AfterFailover::read(Scalar::deserialize(value).ok().as_ref().map(Scalar::as_str))
                    .map(|it| self.after_failover = Some(it))
            }
            _ => Err(Problem::Unknown {
                known: &[
                    "namespace",
                    "store_timeout",
                    "heartbeat_interval",
                    "after_failover",
                    "[defaults]",
                    "[caches.NAME]",
                ],
            }),
        };
        read.map_err(|problem| D::Error::custom(Section::Top.error(name, problem)))
    }
}

fn duration<'de>(value: impl Deserializer<'de>) -> Result<std::time::Duration, Problem> {
    TimeSpan::read(Scalar::deserialize(value).ok().as_ref().map(Scalar::as_str))
}

impl Contents for BTreeMap<String, Settings> {
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`caches` to be a table with a table for each cache")
    }

    fn entry<'de, D: Deserializer<'de>>(&mut self, name: &str, value: D) -> Result<(), D::Error> {
        let settings = Self::entry(self, name.to_owned()).or_default();
        Table(&mut Layer(Section::Cache(name), settings)).deserialize(value)
    }
}

struct Layer<'a>(Section<'a>, &'a mut Settings);

impl Contents for Layer<'_> {
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` to be a table of settings", self.0)
    }

    fn entry<'de, D: Deserializer<'de>>(&mut self, name: &str, value: D) -> Result<(), D::Error> {
        let Self(section, settings) = self;
        let scalar = Scalar::deserialize(value).ok();
        settings
            .read_setting(name, scalar.as_ref().map(Scalar::as_str))
            .map_err(|problem| D::Error::custom(section.error(name, problem)))
    }
}

/// Passes each key of a table to its `Contents`.
struct Table<'a, C>(&'a mut C);

impl<'de, C: Contents> DeserializeSeed<'de> for Table<'_, C> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        // With `deserialize_map`, some deserializers give their own error, without the table's name.
        source.deserialize_any(self)
    }
}

impl<'de, C: Contents> Visitor<'de> for Table<'_, C> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(name) = entries.next_key::<String>()? {
            entries.next_value_seed(Entry(&name, &mut *self.0))?;
        }
        Ok(())
    }

    // YAML presents an empty section as a unit.
    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    // The default error would quote the text, which may be a password.
    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::invalid_type(serde::de::Unexpected::Other("text"), &self))
    }
}

/// Passes the value of one key to the table's `Contents`.
struct Entry<'a, C>(&'a str, &'a mut C);

impl<'de, C: Contents> DeserializeSeed<'de> for Entry<'_, C> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.1.entry(self.0, value)
    }
}
