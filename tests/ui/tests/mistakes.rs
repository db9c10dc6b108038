//! What the compiler says of each misuse. `TRYBUILD=overwrite` rewrites the expected text.

#[test]
fn each_mistake_is_an_error_at_its_token_that_names_the_fix() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
