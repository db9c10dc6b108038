//! A query of sqlx's, taken apart so that its arguments can be used twice.

use std::fmt::{self, Write};

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgStatement, PgTypeInfo};
use sqlx::{Arguments, Encode, Execute, Postgres, SqlStr, Type};

pub(crate) struct Query {
    pub(crate) sql: SqlStr,
    /// `None` for a simple query, which may have several statements.
    pub(crate) arguments: Option<PgArguments>,
    prepared: Option<PgStatement>,
    is_persistent: bool,
}

/// All that the analysis of a query goes by. It has no bound value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub(crate) sql: SqlStr,
    /// The types of the arguments, in no particular form.
    pub(crate) types: String,
    /// Which arguments are NULL. Empty unless the text may test for that.
    pub(crate) nulls: Vec<bool>,
}

impl Query {
    pub(crate) fn new<'q>(mut query: impl Execute<'q, Postgres>) -> sqlx::Result<Self> {
        Ok(Self {
            arguments: query.take_arguments().map_err(sqlx::Error::Encode)?,
            prepared: query.statement().cloned(),
            is_persistent: query.persistent(),
            // A clone of an owned text is shared, and so is cheap to clone again.
            sql: query.sql().clone(),
        })
    }

    /// Another statement with the same arguments.
    pub(crate) fn with_sql(&self, sql: SqlStr, is_persistent: bool) -> Self {
        Self {
            sql,
            arguments: Some(self.arguments.clone().unwrap_or_default()),
            prepared: None,
            is_persistent: is_persistent && self.is_persistent,
        }
    }

    pub(crate) fn argument_count(&self) -> usize {
        self.arguments.as_ref().map_or(0, Arguments::len)
    }

    pub(crate) fn signature(&self) -> Signature {
        let mut windows = self.sql.as_str().as_bytes().windows(4);
        let tests_null = windows.any(|it| it.eq_ignore_ascii_case(b"null"));
        let arguments = self.arguments.as_ref();
        Signature {
            sql: self.sql.clone(),
            types: arguments.map(types).unwrap_or_default(),
            nulls: arguments
                .filter(|_| tests_null)
                .map(nulls)
                .unwrap_or_default(),
        }
    }
}

impl Execute<'_, Postgres> for Query {
    fn sql(self) -> SqlStr {
        self.sql
    }

    fn statement(&self) -> Option<&PgStatement> {
        self.prepared.as_ref()
    }

    fn take_arguments(&mut self) -> Result<Option<PgArguments>, BoxDynError> {
        Ok(self.arguments.take())
    }

    fn persistent(&self) -> bool {
        self.is_persistent
    }
}

/// sqlx shows the types only through `Debug`, where they come before the values.
fn types(arguments: &PgArguments) -> String {
    struct UpToValues(String);

    impl Write for UpToValues {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if text == "PgArgumentBuffer" {
                return Err(fmt::Error);
            }
            self.0.write_str(text)
        }
    }

    let mut text = UpToValues(String::new());
    _ = write!(text, "{arguments:?}");
    text.0
}

/// sqlx shows the values only to a further argument, whose `Encode` gets the buffer that has them.
fn nulls(arguments: &PgArguments) -> Vec<bool> {
    struct Probe<'a>(&'a std::cell::RefCell<Vec<bool>>);

    impl Type<Postgres> for Probe<'_> {
        fn type_info() -> PgTypeInfo {
            <bool as Type<Postgres>>::type_info()
        }
    }

    impl Encode<'_, Postgres> for Probe<'_> {
        fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
            // Each value follows its length, which is -1 for a NULL.
            let mut rest = &buffer[..];
            while let Some((length, values)) = rest.split_first_chunk() {
                let length = usize::try_from(i32::from_be_bytes(*length)).ok();
                self.0.borrow_mut().push(length.is_none());
                rest = values.get(length.unwrap_or(0)..).unwrap_or_default();
            }
            Ok(IsNull::Yes)
        }
    }

    let nulls = std::cell::RefCell::default();
    _ = Arguments::add(&mut arguments.clone(), Probe(&nulls));
    let mut nulls = nulls.into_inner();
    nulls.truncate(arguments.len());
    nulls
}

#[test]
fn a_signature_has_the_types_and_the_nulls_but_no_value() {
    fn of<T: Encode<'static, Postgres> + Type<Postgres> + 'static>(value: T) -> Signature {
        let query = sqlx::query("SELECT $1, $2 IS NULL").bind("x").bind(value);
        Query::new(query).unwrap().signature()
    }
    assert!(of(1_i64) == of(2_i64));
    assert!(of(1_i64) != of(1_f64));
    assert_eq!(of(1_i64).nulls, [false, false]);
    assert_eq!(of(None::<i64>).nulls, [false, true]);
}
