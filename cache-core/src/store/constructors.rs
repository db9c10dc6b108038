//! The contract's structs are `#[non_exhaustive]`, so other crates build them with `new`.

/// Gives a struct a public `new` for each row. A row lists the fields that are arguments, then in
/// braces the values of any others. A field that is added later must go in the braces.
macro_rules! constructors {
    ($(
        $(#[$doc:meta])*
        $name:ident::new($($field:ident: $type:ty),+) $({ $($other:ident: $value:expr),+ })?;
    )+) => {$(
        impl $name {
            $(#[$doc])*
            #[must_use]
            pub fn new($($field: $type),+) -> Self {
                Self { $($field,)+ $($($other: $value,)+)? }
            }
        }
    )+};
}

pub(super) use constructors;
