use cache_core::cacheable;

struct Pool(u64);

#[cacheable(cache = "rows", key = (), background)]
async fn not_clone(db: &Pool) -> u64 {
    db.0
}

impl Pool {
    #[cacheable(cache = "rows", key = (), background)]
    async fn receiver(&self) -> u64 {
        self.0
    }
}

#[cacheable(cache = "rows", key = (), background)]
async fn exclusive(db: &mut Pool) {}

#[cacheable(cache = "rows", background)]
async fn inner_borrow(name: Option<&str>) -> bool {
    name.is_some()
}

fn main() {}
