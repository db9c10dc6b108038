//! An instance for a test to kill: `sql-leader POSTGRES REDIS`. It prints a line once its feed has caught
//! up, and ends with its input.

use tokio::io::AsyncReadExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, postgres, redis] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: sql-leader POSTGRES REDIS");
    };
    let caches = cache_sqlx_tests::manager(Some(redis), "").await;
    let _db = cache_sqlx_tests::connect(postgres, None, &caches).await;
    println!("following");
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}
