//! The rest of a typed read of one key: a future that lends the caller's body to the read path.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use smallvec::smallvec;

use super::body_result::BodyResult;
use super::lookup::Miss;
use super::not_found::MaybeNotFound;
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::context::Context;
use crate::entry::{Answer, Failure, Inspected, Required, Rules, SharedEntry, Value};
use crate::origin::LoadError;
use crate::read;
use crate::read::{Handover, ReadDriver};
use crate::runtime::Opaque;

/// Both fields are boxed, so that the caller's future grows by two pointers and no more.
pub struct ReadFuture<R, T, E, F, A, C, D> {
    /// It comes first, so that a cancelled body is gone before its claim and permit are released.
    body: Pin<Box<F>>,
    state: Box<ReadState<R, T, E, A, C, D>>,
}

struct ReadState<R, T, E, A, C, D> {
    kind: ReturnKind<R, T, E>,
    read: Opaque<PendingRead>,
    not_found: A,
    rules: C,
    /// Applies the user's closures to the body's result.
    describe: Option<D>,
    output: Option<R>,
}

impl<R: Loaded<T, Error = E>, T: Value, E> ReturnKind<R, T, E> {
    /// Generated code keeps the `PhantomData` as a variable of its own until the load has ended.
    /// The compiler then proves the body `Send` through that short path, and not through the boxes.
    /// That halves what each nested function takes from its recursion limit.
    pub fn load<F, A, C, D>(
        self,
        read: PendingRead,
        not_found: A,
        rules: C,
        body: F,
        describe: D,
    ) -> (PhantomData<F>, ReadFuture<R, T, E, F, A, C, D>)
    where
        F: Future<Output = R>,
        D: FnOnce(&mut BodyResult<'_, T, E>),
    {
        let state = Box::new(ReadState {
            kind: self,
            read: read.into_opaque(),
            not_found,
            rules,
            describe: Some(describe),
            output: None,
        });
        (
            PhantomData,
            ReadFuture {
                body: Box::pin(body),
                state,
            },
        )
    }

    /// What the caller gets in the place of its body's own result, if anything.
    pub(super) fn output_for(
        self,
        read: &PendingRead,
        not_found: &mut impl MaybeNotFound<R>,
    ) -> Option<R> {
        match &read.reply {
            Some(Ok(entry)) => self.output(entry.value.as_ref(), not_found),
            Some(Err(error)) => self.fail(error),
            None => None,
        }
    }
}

impl<R, T, E, F, A, C, D> Future for ReadFuture<R, T, E, F, A, C, D>
where
    R: Loaded<T, Error = E>,
    T: Value,
    F: Future<Output = R>,
    A: MaybeNotFound<R>,
    C: Fn(Inspected<'_>) -> Option<Required>,
    D: FnOnce(&mut BodyResult<'_, T, E>),
{
    type Output = R;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<R> {
        let Self { body, state } = self.get_mut();
        let ReadState {
            kind,
            read,
            not_found,
            rules,
            describe,
            output,
        } = &mut **state;
        ready!(read.poll(task, rules, &mut |task| {
            *output = Some(ready!(body.as_mut().poll(task)));
            let (Some(output), Some(describe)) = (&*output, describe.take()) else {
                return Poll::Pending;
            };
            let mut result = kind.body_result(output, not_found);
            describe(&mut result);
            Poll::Ready(result.answer())
        }));
        if let Some(served) = kind.output_for(read, not_found) {
            return Poll::Ready(served);
        }
        match output.take() {
            Some(output) => Poll::Ready(output),
            None if read.is_awaited => body.as_mut().poll(task),
            None => Poll::Pending,
        }
    }
}

impl<R, T, E, F, A, C, D> ReadFuture<R, T, E, F, A, C, D> {
    /// True if nobody awaits it and its read has ended, after which it never gives an output.
    pub(super) fn is_abandoned(&self) -> bool {
        !self.state.read.is_awaited && self.state.read.driver.is_none()
    }
}

/// The part of a read's future that is not generic.
pub struct PendingRead {
    /// `None` once the read has ended, or if the body is to run without the cache.
    driver: Option<ReadDriver>,
    /// What the cache answers with in the place of the body's own result, if anything.
    pub(crate) reply: Option<Result<SharedEntry, LoadError>>,
    /// False for a refresh whose caller has been answered. Its body runs only for the cache.
    pub(super) is_awaited: bool,
}

impl PendingRead {
    #[must_use]
    pub fn new(miss: Miss) -> Self {
        Self::with_handover(miss, None)
    }

    pub(super) fn with_handover(Miss(call): Miss, handover: Option<Handover>) -> Self {
        if call.is_none() {
            Context::current().note_unfollowable_read();
        }
        Self {
            driver: call
                .filter(|it| !it.is_part_of_own_load())
                .map(|call| read::drive(call, handover)),
            reply: None,
            is_awaited: true,
        }
    }

    pub(super) fn into_opaque(self) -> Opaque<Self> {
        Opaque::new(self)
    }

    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        rules: Rules<'_>,
        poll_body: &mut dyn FnMut(&mut task::Context<'_>) -> Poll<Result<Answer, Failure>>,
    ) -> Poll<()> {
        if let Some(driver) = &mut self.driver {
            let mut reply = ready!(driver.poll(task, rules, &mut |task, _| {
                poll_body(task).map_ok(|answer| smallvec![answer])
            }));
            self.driver = None;
            self.reply = reply
                .entries
                .pop()
                .map(|(_, entry)| Ok(entry))
                .or(reply.error.map(Err));
        }
        Poll::Ready(())
    }
}
