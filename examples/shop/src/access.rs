//! Who may do what. A hit skips a function's body, so a handler asks here before it calls one.

use std::time::Duration;

use cache_core::{Secret, cacheable};
use cache_web::Cached;
use cache_web::http::header::ACCEPT_LANGUAGE;
use serde::{Deserialize, Serialize};

use crate::{Error, Shop};

/// Someone who may read a tenant's catalogue.
#[derive(Clone, Copy, Debug)]
pub struct Visitor {
    is_open_to_all: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Role {
    Customer { tenant: String },
    Clerk { tenant: String },
    Operator,
}

impl Visitor {
    /// Says who may keep a page of the catalogue. No eviction reaches them, so their time is short.
    pub fn present<T>(self, page: Cached<T>) -> Cached<T> {
        let page = page.vary(ACCEPT_LANGUAGE).max_age(Duration::from_secs(10));
        if self.is_open_to_all {
            page.public()
        } else {
            page
        }
    }
}

impl Shop {
    /// Admits anyone to an open shop, and its customers and clerks to a closed one.
    ///
    /// # Errors
    ///
    /// If there is no such tenant, or `credentials`, the `Authorization` header, do not suffice.
    pub async fn admit(&self, tenant: &str, credentials: Option<&str>) -> Result<Visitor, Error> {
        let is_open_to_all = self.is_open(tenant).await?.ok_or(Error::NoTenant)?;
        if !is_open_to_all {
            let belongs = |role| match role {
                Role::Customer { tenant: own } | Role::Clerk { tenant: own } => own == tenant,
                Role::Operator => false,
            };
            self.require(credentials, belongs).await?;
        }
        Ok(Visitor { is_open_to_all })
    }

    /// Admits the tenant's clerks.
    ///
    /// # Errors
    ///
    /// For anyone else.
    pub async fn admit_clerk(&self, tenant: &str, credentials: Option<&str>) -> Result<(), Error> {
        let is_clerk = |role| matches!(role, Role::Clerk { tenant: own } if own == tenant);
        self.require(credentials, is_clerk).await
    }

    pub(crate) async fn admit_operator(&self, credentials: Option<&str>) -> Result<(), Error> {
        self.require(credentials, |role| role == Role::Operator)
            .await
    }

    async fn require(
        &self,
        credentials: Option<&str>,
        suffices: impl FnOnce(Role) -> bool,
    ) -> Result<(), Error> {
        let token = credentials.and_then(|it| it.strip_prefix("Bearer "));
        let role = self.role(token.ok_or(Error::Forbidden)?).await?;
        role.is_some_and(suffices)
            .then_some(())
            .ok_or(Error::Forbidden)
    }

    #[cacheable(cache = "tenants", key = tenant)]
    async fn is_open(&self, tenant: &str) -> sqlx::Result<Option<bool>> {
        let query = sqlx::query_scalar("SELECT is_open FROM tenants WHERE name = ?");
        query.bind(tenant).fetch_optional(&self.db).await
    }

    /// Only the token's hash reaches Redis.
    #[cacheable(cache = "tokens", key = Secret(token))]
    async fn role(&self, token: &str) -> sqlx::Result<Option<Role>> {
        let query = sqlx::query_as("SELECT role, tenant FROM tokens WHERE token = ?");
        let row: Option<(String, _)> = query.bind(token).fetch_optional(&self.db).await?;
        Ok(
            row.and_then(|(role, tenant)| match (role.as_str(), tenant) {
                ("customer", Some(tenant)) => Some(Role::Customer { tenant }),
                ("clerk", Some(tenant)) => Some(Role::Clerk { tenant }),
                ("operator", None) => Some(Role::Operator),
                _ => None,
            }),
        )
    }
}
