use cache_core::{Value, cacheable};

#[cacheable(cache = "rows", key = ())]
async fn of_function<T: Value>(row: T) -> T {
    row
}

struct Table<T>(T);

impl<T: Value> Table<T> {
    #[cacheable(cache = "rows", key = ())]
    async fn of_impl(self) -> T {
        self.0
    }
}

#[cacheable(cache = "rows", key = ())]
async fn associated<F: Future<Output: Value>>(load: F) -> F::Output {
    load.await
}

fn main() {}
