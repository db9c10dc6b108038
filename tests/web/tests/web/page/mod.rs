//! The inspection page, in a real browser.

mod access;
mod advice;
mod commands;
mod figures;
mod lookup;
mod near_keys;
mod tab;
