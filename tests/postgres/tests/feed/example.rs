//! `examples/change-feed`.

use cache_postgres_tests::Postgres;

#[test]
fn the_example_shows_an_update_from_psql() {
    let postgres = Postgres::start("");
    let mut example = std::process::Command::new(env!("CARGO_BIN_EXE_change-feed-under-test"));
    example.env("DATABASE_URL", postgres.url());
    let output = example
        .env("PSQL", postgres.command("psql").get_program())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let prices: Vec<_> = text
        .lines()
        .filter_map(|it| it.strip_prefix("price: "))
        .collect();
    assert_eq!(prices, ["250", "250", "199"]);
    assert_eq!(text.matches("asking the database").count(), 2);
}
