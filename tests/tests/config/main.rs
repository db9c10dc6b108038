//! Configuration as an application supplies it: from a file, or from its own layered config.

mod files;
mod layers;
mod manual;
mod mistakes;
mod names;
