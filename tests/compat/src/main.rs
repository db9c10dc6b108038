//! `peer URL CONFIG`: one instance of a fleet, which takes commands on its input.

fn main() {
    cache_compat::run();
}
