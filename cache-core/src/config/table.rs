//! The macro that generates `Settings` and `Policy` from the table in `cache-settings`.

/// When a change to a setting takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Applies {
    Live,
    OnRestart,
}

/// Takes the rows of `cache_settings::with_settings!`.
macro_rules! settings {
    ($(
        $(#[$doc:meta])*
        $name:ident: $type:ty as $kind:ty = $built_in:expr, $applies:ident;
    )*) => {
        /// One layer of a cache's settings. What it leaves unset comes from the layer below.
        ///
        /// Durations range from 1 ms to 10 years. A value out of range is an error in a
        /// [`Config`](crate::Config); in a handle's `with_settings` it becomes the nearest in range.
        ///
        /// ```
        /// use std::time::Duration;
        ///
        /// use cache_core::Settings;
        ///
        /// const BRIEF: Settings = Settings::new().ttl(Duration::from_secs(5)).jitter(0.0);
        /// ```
        #[derive(Clone, Copy, Default)]
        pub struct Settings {
            $($name: Option<$type>,)*
        }

        /// Every setting of one cache, resolved and in range.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct Policy {
            $(pub(crate) $name: $type,)*
        }

        impl Settings {
            /// A layer that sets nothing.
            #[must_use]
            pub const fn new() -> Self {
                Self { $($name: None,)* }
            }

            $(
                $(#[$doc])*
                #[must_use]
                pub const fn $name(mut self, value: $type) -> Self {
                    self.$name = Some(value);
                    self
                }
            )*

            /// Takes from `lower` what this layer leaves unset.
            pub(crate) const fn or(self, lower: Self) -> Self {
                Self { $($name: if self.$name.is_some() { self.$name } else { lower.$name },)* }
            }

            pub(super) fn or_built_in(self) -> Self {
                self.or(Self { $($name: Some($built_in),)* })
            }

            pub(super) fn resolve(self) -> Policy {
                Policy {
                    $($name: self.$name.map_or($built_in, <$kind as Kind>::clamp),)*
                }
            }

            pub(super) fn read(&mut self, name: &str, text: Option<&str>) -> Result<(), Problem> {
                match name {
                    $(stringify!($name) => self.$name = Some(<$kind>::read(text)?),)*
                    _ => return Err(Problem::Unknown { known: &[$(stringify!($name)),*] }),
                }
                Ok(())
            }

            pub(super) fn check(&self, section: Section<'_>) -> Result<(), ConfigError> {
                $(if let Some(Err(problem)) = self.$name.map(<$kind>::check) {
                    return Err(section.error(stringify!($name), problem));
                })*
                Ok(())
            }

            pub(super) fn check_reload(
                &self,
                next: &Self,
                section: Section<'_>,
            ) -> Result<(), ConfigError> {
                $(if Applies::$applies == Applies::OnRestart
                    && self.$name.map(<$kind>::comparable) != next.$name.map(<$kind>::comparable)
                {
                    return Err(section.error(stringify!($name), Problem::NeedsRestart));
                })*
                Ok(())
            }
        }

        impl Policy {
            pub(crate) fn settings(&self) -> Settings {
                Settings { $($name: Some(self.$name),)* }
            }
        }

        /// A map from each setting that is set to its value, as text that a config could hold.
        impl serde::Serialize for Settings {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let all = [$((stringify!($name), self.$name.map(<$kind>::write)),)*];
                let set = all.into_iter().filter_map(|(name, text)| Some((name, text?)));
                serializer.collect_map(set.collect::<Vec<_>>())
            }
        }

        impl PartialEq for Settings {
            fn eq(&self, other: &Self) -> bool {
                $(self.$name.map(<$kind>::comparable) == other.$name.map(<$kind>::comparable))&&*
            }
        }

        impl Eq for Settings {}

        impl std::hash::Hash for Settings {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                $(self.$name.map(<$kind>::comparable).hash(state);)*
            }
        }

        impl std::fmt::Debug for Settings {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut set = f.debug_struct("Settings");
                $(if let Some(value) = &self.$name {
                    set.field(stringify!($name), value);
                })*
                set.finish()
            }
        }
    };
}

pub(super) use settings;
