//! Each release shares a Redis with the working tree, as it does in a rolling deploy or a rollback.

mod behind;
mod build;
mod cachectl;
mod coordination;
mod entries;
mod fleet;
mod invalidation;
mod nested;

/// The commit of each release. A new one needs only a line here.
const RELEASES: &[&str] = &[
    "1329fcec7d80b09b46b81878c492a1ae07b27f72", // 1
    "e22956571d0f3d9059089b558c4a393820f9fc49", // 2
];
