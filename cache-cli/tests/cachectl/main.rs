//! The real program, against real servers and instances.

mod dead_letters;
mod mistakes;
mod plain_text;
mod program;
mod reads;
mod service;
mod topologies;
mod watch;
mod writes;
