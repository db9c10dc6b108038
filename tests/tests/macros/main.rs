//! The attributes, as a user writes them. Clippy's pedantic lints see what they generate here.

mod background;
mod batches;
mod declarations;
mod declared_rules;
mod hygiene;
mod interface;
mod keys;
mod managers;
mod nesting;
mod owners;
mod returns;
mod rules;
mod settings;
mod signatures;
mod stacking;
mod stage;
mod tags;
mod traits;
mod warnings;
mod writes;
