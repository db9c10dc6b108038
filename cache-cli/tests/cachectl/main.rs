//! The real program, against real servers and instances.

mod dead_letters;
mod mistakes;
mod program;
mod reads;
mod service;
mod topologies;
mod watch;
mod writes;
