//! The role and the settings under which results may be shared.
//!
//! A pool's hook or an earlier statement can change them for one caller, so each load checks.

use postgres_protocol::escape::escape_literal;
use sqlx::PgPool;

pub(crate) struct Session {
    /// SQL that is true on a connection which is as it was at its login.
    pub(super) is_unchanged: String,
    pub(crate) can_create_temporary: bool,
    /// Gives the role the right to that.
    pub(crate) grant: String,
}

impl Session {
    pub(crate) async fn read(pool: &PgPool) -> sqlx::Result<Self> {
        let query = "\
            SELECT session_user::text, reset_val, has_database_privilege(current_database(), 'TEMP'), \
              format('GRANT TEMPORARY ON DATABASE %I TO %I;', current_database(), session_user) \
            FROM pg_settings WHERE name = 'search_path'";
        let (role, search_path, can_create_temporary, grant): (String, String, _, _) =
            sqlx::query_as(query).fetch_one(pool).await?;
        // sqlx logs in with this zone and style, and the feed prints times in them too.
        let is_unchanged = format!(
            "current_user = {} AND current_setting('search_path') = {} \
             AND current_setting('TimeZone') = 'UTC' AND current_setting('DateStyle') = 'ISO, MDY'",
            escape_literal(&role),
            escape_literal(&search_path),
        );
        Ok(Self {
            is_unchanged,
            can_create_temporary,
            grant,
        })
    }
}
