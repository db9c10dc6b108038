//! The value of most benchmarks.

use serde::{Deserialize, Serialize};

/// A row as a web service has it: about 200 bytes when encoded, in three allocations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    id: u64,
    name: String,
    description: String,
    shelves: Vec<u32>,
    cents: u64,
    in_stock: bool,
}

impl Product {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            name: format!("Product number {id:09}"),
            description: "A sturdy thing, made to last. ".repeat(5),
            shelves: vec![1000, 2000, 3000, 4000],
            cents: 199_900,
            in_stock: true,
        }
    }
}
