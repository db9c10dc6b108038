//! Why a request fails.

use cache_web::http::StatusCode;

/// Its message is fit for the client.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no tenant of that name.
    #[error("there is no such shop")]
    NoTenant,
    /// The tenant has no product with this id.
    #[error("there is no product {0}")]
    NoProduct(u32),
    /// The request has no token that allows it.
    #[error("this needs another token in `Authorization: Bearer TOKEN`")]
    Forbidden,
    /// The cause has been logged.
    #[error("the database failed")]
    Database,
}

impl Error {
    /// The HTTP status.
    #[must_use]
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoTenant | Self::NoProduct(_) => StatusCode::NOT_FOUND,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::Database => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(%error, "the database failed");
        Self::Database
    }
}
