//! The inspection page, in a real browser.

mod access;
mod advice;
mod figures;
mod lookup;
mod tab;
