//! The manager that serves code which names none.

use std::sync::OnceLock;

use super::handle::CacheManager;

static INSTALLED: OnceLock<CacheManager> = OnceLock::new();

tokio::task_local! {
    static SCOPED: CacheManager;
}

/// Another manager is installed already.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "another cache manager is installed already; to use several, give each a `scope` or name it with `manager =`"
)]
#[non_exhaustive]
pub struct InstallError;

impl CacheManager {
    /// Makes this the manager of every annotated function that names none, for the rest of the
    /// process.
    ///
    /// # Errors
    ///
    /// If another one is installed.
    pub fn install(&self) -> Result<(), InstallError> {
        let installed = INSTALLED.get_or_init(|| self.clone());
        installed.is(self).then_some(()).ok_or(InstallError)
    }

    /// Runs `future` with this manager in the place of the installed one, so that tests can run in
    /// parallel. A task that it spawns needs [`inherit`](crate::inherit).
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        SCOPED.scope(self.clone(), future)
    }

    /// [`scope`](Self::scope) for code that is not async. Another thread needs
    /// [`Inherited`](crate::Inherited).
    pub fn scope_blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        SCOPED.sync_scope(self.clone(), work)
    }

    pub(crate) fn scoped() -> Option<Self> {
        SCOPED.try_with(Self::clone).ok()
    }

    #[inline]
    pub(crate) fn with_current<R>(f: impl FnOnce(Option<&Self>) -> R) -> R {
        match SCOPED.try_with(|_| ()) {
            Ok(()) => SCOPED.with(|scoped| f(Some(scoped))),
            Err(_) => f(INSTALLED.get()),
        }
    }
}
