//! Hygiene for generated code.

/// Like `quote!`, but the variables are hidden from the user's code and lints know that a macro
/// wrote it. With `@span =>`, errors in the generated code point at that span.
macro_rules! generate {
    (@$place:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site().located_at($place)=> $($tokens)*)
    };
    ($($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}
pub(crate) use generate;
