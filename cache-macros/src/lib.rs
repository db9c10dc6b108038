//! The attribute macros of `cache-core`, which re-exports them and shows them in use.
//!
//! An attribute is parsed (`attribute`, `function`), checked (`check`) and expanded (`expand`)
//! to a few calls into `cache_core::__private`. No cache logic lives here.

mod arguments;
mod async_trait;
mod attribute;
mod background_check;
mod cfg;
mod check;
mod connection;
mod declaration;
mod expand;
mod function;
mod generate;
mod pipeline;
mod settings;
mod tags;
mod template;
mod variables;

use proc_macro::TokenStream;

use crate::attribute::AttributeKind;

/// Answers a function from the cache, and runs its body only on a miss.
///
/// The function may be async or not. It returns `T`, `Option<T>`, `Result<T, E>` or `Result<Option<T>, E>`. `Err` is never
/// cached, and `None` is a negative entry.
///
/// | Argument | Meaning |
/// |---|---|
/// | `cache = "products"` | The cache: a name, or a constant made by [`macro@declare_cache`]. |
/// | `key = (tenant, id)` | The key, which borrows what it names. By default, all the arguments. |
/// | `tags = [("shelf", shelf)]` | Tags to evict by. `..iterator` adds several; `\|value\| [..]` takes them from the result. |
/// | `ttl`, `l1_ttl`, `l2_ttl`, `negative_ttl` | Durations such as `"30s"`. `ttl` sets both levels. |
/// | `condition = page < 10` | When false, the cache is neither read nor written. |
/// | `unless = \|list\| list.is_empty()` | When true, the value is returned but not stored. |
/// | `not_found = Error::NotFound(id)` | The error that is a negative entry. |
/// | `manager = self.caches` | By default, the manager scoped to the task, else the installed one. |
/// | `ttl = \|token\| token.valid_for` | A TTL from the value, which only shortens the cache's. |
/// | `follow_nested = true` | Whatever invalidates a cached read in the body invalidates this value too. |
/// | `l2 = false`, `consistency = "strict"`, `stale_if_error = "1h"` | Any setting of a cache but `bypass`, written as in the config. |
/// | `row_version = \|row\| row.version` | The row's version in the origin. An older one never replaces a newer one. |
/// | `exempt = \|error\| error.is_forbidden()` | Errors for which no stale value stands in. |
/// | `background` | The load runs on a task, over copies of the arguments. |
/// | `for id in ids` | A batch: the function returns a map, and its body is given only the missing ids. |
///
/// A function that cannot express a negative entry treats one as a miss. A bare type parameter is
/// refused as the return type, since it could hide a `Result`. In `not_found`, variants are matched,
/// and only the plain values inside them need `PartialEq`.
///
/// An entry without `key` records the function's path, with the type arguments of its `impl`, and the
/// names of its arguments. Renaming either makes its entries misses, and so can a compiler that spells
/// those types differently. Evicts still reach them.
///
/// The `tags` and `ttl` closures also run on an entry that other code has stored, before its first hit.
/// If they name an argument that is not in the key, they run on every hit. An entry that a put stored
/// with a longer TTL is taken only near its end.
#[proc_macro_attribute]
pub fn cacheable(arguments: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::expand(AttributeKind::Cacheable, arguments.into(), item.into()).into()
}

/// Runs a function and stores its result for the whole fleet. If it fails, panics or is
/// cancelled, the entry is evicted instead.
///
/// It takes the arguments of [`macro@cacheable`] other than `exempt`, `background` and `for`. These
/// differ:
///
/// | Argument | Meaning |
/// |---|---|
/// | `key = \|product\| (tenant, product.id)` | The key may come from the result. |
/// | `unless = \|product\| product.draft` | When true, the entry is evicted. |
/// | `autocommit` | The connection or executor that it takes is in no transaction. |
#[proc_macro_attribute]
pub fn cache_put(arguments: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::expand(AttributeKind::Put, arguments.into(), item.into()).into()
}

/// Runs a function of any return type, and evicts for the whole fleet however it ends.
///
/// | Argument | Meaning |
/// |---|---|
/// | `cache = "products"` | The cache of `key` or `all`: a name, or a declared constant. |
/// | `key = (tenant, id)` | The entry. `\|value\| ..` takes it from the result. By default, all the arguments. |
/// | `all` | Every entry of the cache. |
/// | `tags = [("shelf", shelf)]` | Every entry, in any cache, that carries one of these tags. |
/// | `for id in ids` | Evicts `key` and `tags` once per item. |
/// | `soft` | Makes the entries stale rather than gone. |
/// | `hold_off = "2s"` | Stores no load that begins within this time, for replicas that lag. |
/// | `before` | Evicts before the body as well as after it. |
/// | `autocommit` | The connection or executor that it takes is in no transaction. |
/// | `condition = !dry_run` | When false, nothing is evicted. |
/// | `manager = self.caches` | By default, the manager scoped to the task, else the installed one. |
#[proc_macro_attribute]
pub fn cache_evict(arguments: TokenStream, item: TokenStream) -> TokenStream {
    pipeline::expand(AttributeKind::Evict, arguments.into(), item.into()).into()
}

/// Declares a cache once, so that a wrong key or value is a compile error wherever it is used.
///
/// It goes on a constant without a value, whose type reads like the function that it caches:
/// `const PRODUCTS: fn(tenant: &str, id: u64) -> Product;`. The constant's name is also its type.
///
/// | Argument | Meaning |
/// |---|---|
/// | `name = "products"` | The name in keys, configuration and statistics. |
/// | `tags = [("tenant", tenant)]` | Tags of every entry, from references to the parts of its key. `\|value\| [..]` can use the value too. |
/// | `ttl = \|token\| token.valid_for`, `unless`, `row_version` | As on [`macro@cacheable`], for every reader, put and handle. They can name the parts of the key. |
/// | `ttl`, `l1_ttl`, `l2_ttl`, `negative_ttl`, and the other settings of [`macro@cacheable`] | Defaults, which an attribute can override. |
///
/// A part of the key may be given owned, borrowed, or in a `Box` or an `Arc`. `String` and `&str` are
/// alike, as are `Vec<T>` and `&[T]`. Integers must have the declared width.
#[proc_macro_attribute]
pub fn declare_cache(arguments: TokenStream, item: TokenStream) -> TokenStream {
    declaration::cache::expand(arguments.into(), item.into()).into()
}

/// Declares a tag once, so that a misspelt name or a wrong part is a compile error.
///
/// It goes on a constant without a value, whose type lists the parts:
/// `const SHELF: fn(tenant: &str, shelf: u32);`. `SHELF(tenant, 3)` then stands wherever a tag does,
/// and is stored as `("shelf", tenant, 3)` is.
///
/// | Argument | Meaning |
/// |---|---|
/// | `name = "shelf"` | The tag's first part. |
#[proc_macro_attribute]
pub fn declare_tag(arguments: TokenStream, item: TokenStream) -> TokenStream {
    declaration::tag::expand(arguments.into(), item.into()).into()
}
