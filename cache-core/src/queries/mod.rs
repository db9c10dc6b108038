//! The core's side of `cache-sqlx`: the tags that a body's database queries give to its values.

mod describe;
mod recorded;

#[cfg_attr(not(feature = "cli"), expect(unreachable_pub))]
pub use describe::describe_rows;
pub(crate) use recorded::Queries;
