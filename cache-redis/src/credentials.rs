//! What a connection logs in with: fixed, or fetched anew for each connection and before it expires.

use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use crate::error::{Result, unavailable};

const CALLBACK_TIMEOUT: Duration = Duration::from_secs(10);

/// The shortest pause between two calls of the callback for one open connection.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

/// A password or a token, from the callback of
/// [`RedisStoreBuilder::credentials`](crate::RedisStoreBuilder::credentials).
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    expires: Option<Instant>,
}

impl Credentials {
    pub(crate) const NONE: Self = Self::fixed(None, None);

    /// A password that does not expire, for the user that the URL or the builder names.
    pub fn new(password: impl Into<String>) -> Self {
        Self::fixed(None, Some(password.into()))
    }

    /// Names the user, in place of the URL's and the builder's.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Says how long from now the password is valid. Halfway through, the callback is asked for the
    /// next one, with which open connections log in again.
    #[must_use]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.expires = Instant::now().checked_add(lifetime);
        self
    }

    pub(crate) const fn fixed(user: Option<String>, password: Option<String>) -> Self {
        Self {
            user,
            password,
            expires: None,
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

type Callback = Box<dyn Fn() -> BoxFuture<'static, Result<Credentials>> + Send + Sync>;

/// Where credentials come from.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) fixed: Credentials,
    callback: Option<Arc<AssertUnwindSafe<Callback>>>,
}

impl Login {
    pub(crate) const fn new(fixed: Credentials) -> Self {
        Self {
            fixed,
            callback: None,
        }
    }

    pub(crate) fn set_callback<F, E: Display>(
        &mut self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
    {
        let describe = |error| {
            unavailable(format!(
                "the callback for Redis's credentials failed: {error:#}"
            ))
        };
        let callback: Callback =
            Box::new(move || Box::pin(fetch().map(move |it| it.map_err(describe))));
        self.callback = Some(Arc::new(AssertUnwindSafe(callback)));
    }

    pub(crate) async fn fetch(&self) -> Result<Credentials> {
        let Some(callback) = &self.callback else {
            return Ok(self.fixed.clone());
        };
        let fetch = AssertUnwindSafe(async { (callback.0)().await }).catch_unwind();
        let Ok(Ok(fetched)) = timeout(CALLBACK_TIMEOUT, fetch).await else {
            return Err(unavailable(
                "the callback for Redis's credentials hung or panicked",
            ));
        };
        let mut fetched = fetched?;
        fetched.user = fetched.user.or_else(|| self.fixed.user.clone());
        Ok(fetched)
    }

    /// Waits until `current` is due to be replaced, and the callback gives another password. It asks
    /// each time that half of what is left has passed, and never if `current` does not expire.
    pub(crate) async fn successor(&self, current: &Credentials) -> Credentials {
        let mut expires = current.expires;
        while let Some(at) = expires {
            let left = at.saturating_duration_since(Instant::now());
            sleep(SHORTEST_PAUSE.max(left / 2).max(at.elapsed())).await;
            match self.fetch().await {
                Ok(next) if next.password != current.password => return next,
                Ok(same) => expires = same.expires,
                Err(error) => tracing::warn!(%error, "Redis's credentials are not renewed yet"),
            }
        }
        std::future::pending().await
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
