//! The rest of a typed read of one key: a future that lends the caller's body to the read path.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use super::body_result::{BodyResult, NotFound};
use super::lookup::Miss;
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::entry::{Answer, Entry, Failure, Inspected, Required, Rules, Value};
use crate::origin::LoadError;
use crate::read;
use crate::read::{Call, Handover, ReadDriver};

/// Both fields are boxed, so that the caller's future grows by two pointers and no more.
pub struct Load<R, T, E, F, D, C> {
    /// It comes first, so that it is dropped before its claim and its permit are released.
    body: Pin<Box<F>>,
    state: Box<LoadState<R, T, E, D, C>>,
}

struct LoadState<R, T, E, D, C> {
    kind: ReturnKind<R, T, E>,
    read: PendingRead,
    not_found: Option<NotFound<R>>,
    /// Applies the user's closures to the body's result.
    describe: Option<D>,
    rules: C,
    output: Option<R>,
}

impl<R: Loaded<T, Error = E>, T: Value, E> ReturnKind<R, T, E> {
    /// Generated code keeps the `PhantomData` as a variable of its own until the load has ended.
    /// The compiler then proves the body `Send` through that short path, and not through the boxes.
    /// That halves what each nested function takes from its recursion limit.
    pub fn load<
        F: Future<Output = R>,
        D: FnOnce(&mut BodyResult<'_, T, E>),
        C: Fn(Inspected<'_>) -> Option<Required>,
    >(
        self,
        miss: Miss<R>,
        rules: C,
        body: F,
        describe: D,
    ) -> (PhantomData<F>, Load<R, T, E, F, D, C>) {
        (
            PhantomData,
            Load::new(
                self,
                PendingRead::new(miss.call),
                miss.not_found,
                rules,
                body,
                describe,
            ),
        )
    }

    pub(super) fn output_for(
        self,
        reply: CacheReply,
        not_found: &mut Option<NotFound<R>>,
    ) -> Option<R> {
        match reply? {
            Ok(entry) if entry.is_negative() && not_found.is_some() => {
                Some(not_found.take()?.error)
            }
            Ok(entry) => Self::output(entry.value.as_ref()),
            Err(error) => self.fail(error),
        }
    }
}

impl<
    R: Loaded<T, Error = E>,
    T: Value,
    E,
    F: Future<Output = R>,
    D: FnOnce(&mut BodyResult<'_, T, E>),
    C: Fn(Inspected<'_>) -> Option<Required>,
> Load<R, T, E, F, D, C>
{
    #[inline]
    pub(super) fn new(
        kind: ReturnKind<R, T, E>,
        read: PendingRead,
        not_found: Option<NotFound<R>>,
        rules: C,
        body: F,
        describe: D,
    ) -> Self {
        let state = LoadState {
            kind,
            read,
            not_found,
            describe: Some(describe),
            rules,
            output: None,
        };
        Self {
            body: Box::pin(body),
            state: Box::new(state),
        }
    }

    /// `None` if the cache has nothing to say, and the body has not finished.
    pub(super) fn poll_read(&mut self, task: &mut task::Context<'_>) -> Poll<Option<R>> {
        let LoadState {
            kind,
            read,
            not_found,
            describe,
            rules,
            output,
        } = &mut *self.state;
        let reply = ready!(read.poll(task, rules, &mut |task| {
            let result = ready!(self.body.as_mut().poll(task));
            let mut result = kind.body_result(output.insert(result), not_found);
            if let Some(describe) = describe.take() {
                describe(&mut result);
            }
            Poll::Ready(result.answer())
        }));
        Poll::Ready(match kind.output_for(reply, not_found) {
            None => output.take(),
            served => served,
        })
    }
}

impl<
    R: Loaded<T, Error = E>,
    T: Value,
    E,
    F: Future<Output = R>,
    D: FnOnce(&mut BodyResult<'_, T, E>),
    C: Fn(Inspected<'_>) -> Option<Required>,
> Future for Load<R, T, E, F, D, C>
{
    type Output = R;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<R> {
        let this = self.get_mut();
        match ready!(this.poll_read(task)) {
            Some(output) => Poll::Ready(output),
            None => this.body.as_mut().poll(task),
        }
    }
}

/// The part of a [`Load`] that is not generic. `None` once the read has ended, or if there is none.
pub(crate) struct PendingRead(Option<ReadDriver>);

/// What the cache answers with in the place of the body's own result, if anything.
pub(crate) type CacheReply = Option<Result<Arc<Entry>, LoadError>>;

impl PendingRead {
    pub(crate) fn new(call: Option<Box<Call>>) -> Self {
        Self::with_handover(call, None)
    }

    pub(super) fn with_handover(call: Option<Box<Call>>, handover: Option<Handover>) -> Self {
        Self(call.map(|call| read::drive([call].into(), handover)))
    }

    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        rules: Rules<'_>,
        poll_body: &mut dyn FnMut(&mut task::Context<'_>) -> Poll<Result<Answer, Failure>>,
    ) -> Poll<CacheReply> {
        let Some(driver) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let mut reply = ready!(driver.poll(task, rules, &mut |task, _| {
            poll_body(task).map_ok(|answer| vec![answer])
        }));
        self.0 = None;
        Poll::Ready(
            reply
                .entries
                .pop()
                .map(|(_, entry)| Ok(entry))
                .or(reply.error.map(Err)),
        )
    }
}
