//! A leader's turn at L2: it finds the entry, gets the claim, or waits for whoever has it.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::try_join;
use tokio::time::timeout;

use super::Call;
use crate::l2::{Basis, L2, NoL2};
use crate::link::{Budget, CLAIM_TTL, Hold};
use crate::local::{Landing, Seat, Source};
use crate::stamp::Stamps;
use crate::store::{Claim, Claimed, Intent, Stored, Token};

/// A message wakes a leader that waits for another instance. Polling is the net.
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// After this many failed loads in the fleet, instances stop taking turns.
const FAILURES_BEFORE_LOADING_ALONGSIDE: u32 = 2;

/// A slot that keeps changing to entries that this caller cannot use is left to their writers.
const MOST_REJECTED: u32 = 4;

pub(super) enum Consulted {
    Found(Landing),
    Load(Permit),
}

/// Where a load's value may go.
pub(super) enum Permit {
    /// To L2 if the token is still there, and then to L1.
    Claim {
        token: Token,
        /// `None` if the token is another load's. It has been in the slot since before this load
        /// began, so it guards this fill just as well.
        hold: Option<Hold>,
        basis: Basis,
    },
    /// To L1, as there is no L2 to ask.
    L1,
    /// Only to the callers that wait, as a put is under way.
    Nowhere,
}

impl Call {
    pub(super) async fn consult(
        &self,
        seat: &Seat,
        stamps: &Stamps,
        budget: &mut Budget,
    ) -> Consulted {
        let consulted = match self.l2() {
            Some(l2) => self.find_or_claim(l2, seat, stamps, budget).await,
            None => Err(NoL2),
        };
        consulted.unwrap_or(Consulted::Load(Permit::L1))
    }

    /// The entry in L2, if there is one for this caller.
    pub(super) async fn look(&self, stamps: &Stamps, budget: &mut Budget) -> Option<Landing> {
        let l2 = self.l2()?;
        let began = self.instance.clock.event();
        let (stored, _) = self.read(l2, stamps, budget).await.ok()?;
        let entry = self.decode(l2, &stored?, began, budget).await.ok()??;
        let source = Source::L2;
        Some(Landing {
            entry,
            source,
            began,
        })
    }

    /// Stamps that are not known yet share the entry's round trip.
    async fn read(
        &self,
        l2: L2<'_>,
        stamps: &Stamps,
        budget: &mut Budget,
    ) -> Result<(Option<Stored>, Basis), NoL2> {
        l2.avoid_backlog(Some(&self.key), stamps)?;
        let both = try_join(
            l2.link.session.read(&self.key),
            l2.basis(stamps, self.floor),
        );
        l2.ask(budget, both).await
    }

    async fn find_or_claim(
        &self,
        l2: L2<'_>,
        seat: &Seat,
        stamps: &Stamps,
        budget: &mut Budget,
    ) -> Result<Consulted, NoL2> {
        let mut began = self.instance.clock.event();
        let (mut unseen, mut basis) = self.read(l2, stamps, budget).await?;
        let (mut seen, mut rejected) = (None, 0);
        let mut rivals = Rivals::default();
        loop {
            if let Some(stored) = unseen.take() {
                if let Some(entry) = self.decode(l2, &stored, began, budget).await? {
                    let source = rivals.latest.map_or(Source::L2, |_| Source::Origin);
                    return Ok(Consulted::Found(Landing {
                        entry,
                        source,
                        began,
                    }));
                }
                (seen, rejected) = (Some(stored.fingerprint()), rejected + 1);
                // The entry may have shown that a stamp has moved on.
                l2.avoid_backlog(Some(&self.key), stamps)?;
                basis = l2.ask(budget, l2.basis(stamps, self.floor)).await?;
            }

            let settled = pin!(seat.flight().settled.notified());
            began = self.instance.clock.event();
            let (hold, claimed) = self.claim(l2, stamps, seen.clone(), &basis, budget).await?;
            if claimed == Claimed::Granted {
                let (token, hold) = (hold.token(), Some(hold));
                return Ok(Consulted::Load(Permit::Claim { token, hold, basis }));
            }
            hold.forget();

            let now = self.instance.clock.now().tick;
            match claimed {
                Claimed::Found(stored) if rejected < MOST_REJECTED => unseen = Some(stored),
                Claimed::Loading(token) => {
                    let failures = rivals.meet(token) + seat.flight().failures();
                    if self.is_overdue(now) || failures >= FAILURES_BEFORE_LOADING_ALONGSIDE {
                        let hold = None;
                        return Ok(Consulted::Load(Permit::Claim { token, hold, basis }));
                    }
                    let patience = (self.began + self.policy.max_wait).since(now);
                    _ = timeout(rivals.next_poll().min(patience), settled).await;
                    // That was a wait for a load, not for the store.
                    *budget = l2.link.budget();
                }
                _ => return Ok(Consulted::Load(Permit::Nowhere)),
            }
        }
    }

    async fn claim(
        &self,
        l2: L2<'_>,
        stamps: &Stamps,
        seen: Option<bytes::Bytes>,
        basis: &Basis,
        budget: &mut Budget,
    ) -> Result<(Hold, Claimed), NoL2> {
        l2.avoid_backlog(Some(&self.key), stamps)?;
        let hold = l2.link.hold(&self.key, &self.attention);
        let basis = basis.digest();
        let claim = Claim::new(hold.token(), CLAIM_TTL, Intent::Load { seen, basis });
        let claimed = l2
            .ask(budget, l2.link.session.claim(&self.key, claim))
            .await?;
        Ok((hold, claimed))
    }
}

/// The loads on other instances that a leader has waited for.
#[derive(Default)]
struct Rivals {
    latest: Option<Token>,
    /// How many ended and left no entry.
    failed: u32,
    polls: u32,
}

impl Rivals {
    fn meet(&mut self, token: Token) -> u32 {
        if self.latest.replace(token).is_some_and(|last| last != token) {
            self.failed += 1;
        }
        self.failed
    }

    fn next_poll(&mut self) -> Duration {
        self.polls += 1;
        FIRST_POLL.saturating_mul(self.polls).min(SLOWEST_POLL)
    }
}
