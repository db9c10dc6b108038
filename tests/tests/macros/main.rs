//! The attributes, as a user writes them. Clippy's pedantic lints see what they generate here.

mod background;
mod batches;
mod declarations;
mod declared_rules;
mod equal_keys;
mod hidden_fields;
mod hygiene;
mod interface;
mod keys;
mod managers;
mod nesting;
mod owners;
mod plain_functions;
mod returns;
mod round_trip;
mod rules;
mod settings;
mod signatures;
mod stacking;
mod stage;
mod tags;
mod traits;
mod warnings;
mod writes;
