//! A leader's turn at L2: it finds the entry, gets the claim, or waits for whoever has it.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join;
use tokio::time::timeout;

use super::call::{Call, Patience, Sighting};
use super::wait::Trouble;
use crate::entry::{Freshness, Stamps, any_superseded};
use crate::instance::FlightGuard;
use crate::l1::FlightResult;
use crate::l2::{Budget, CLAIM_TTL, ClaimGuard, L2, StampSnapshot, Unavailable};
use crate::store::{Claim, Claimed, Intent, Stored, Token};
use crate::telemetry::Level;

/// A message wakes a leader that waits for another instance. Polling is the net.
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// After this many failed loads in the fleet, instances stop taking turns.
const FAILURES_BEFORE_LOADING_ALONGSIDE: u32 = 2;

/// A slot that keeps changing to entries that this caller cannot use is left to their writers.
const MOST_REJECTED: u32 = 4;

/// More than an entry with all its tags adds to its value.
const LONGEST_HEADER: usize = 1 << 20;

pub(super) enum Consulted {
    Found(FlightResult),
    /// Someone else is refreshing it, or has just failed to.
    Incumbent(Sighting),
    Busy,
    Load(Permit),
}

/// Where a load's value may go.
pub(super) enum Permit {
    /// To L2 if the token is still there, and then to L1.
    Claim {
        token: Token,
        /// `None` if the token is another load's. It has been in the slot since before this load
        /// began, so it guards this fill just as well.
        hold: Option<ClaimGuard>,
        basis: StampSnapshot,
    },
    /// To L1, as there is no L2 to ask.
    L1,
    /// Only to the callers that wait, as a put is under way or the call has given up.
    Nowhere,
}

impl Call {
    pub(super) async fn consult(
        &mut self,
        seat: &FlightGuard,
        stamps: &Stamps,
        patience: Patience,
    ) -> Consulted {
        if let Some(incumbent) = self.resting(seat) {
            return Consulted::Incumbent(incumbent);
        }
        if self.gives_up(seat, self.instance.clock.mono_time()) {
            return Consulted::Load(Permit::Nowhere);
        }
        let mut budget = self.budget.clone();
        let consulted = match self.l2() {
            Some(l2) => {
                self.find_or_claim(l2, seat, stamps, patience, &mut budget)
                    .await
            }
            None => Err(Unavailable),
        };
        self.budget = budget;
        consulted.unwrap_or(Consulted::Load(Permit::L1))
    }

    /// The entry in L2, if there is a fresh one for this caller.
    pub(super) async fn look(&self, stamps: &Stamps) -> Option<FlightResult> {
        let (l2, budget) = (self.l2()?, &mut self.budget.clone());
        let began = self.instance.clock.event_time();
        let (stored, _) = self.read(l2, stamps, budget).await.ok()?;
        let found = self.decode(l2, &stored?, began, budget).await.ok()??;
        (found.freshness == Freshness::Fresh).then_some(found.landing)
    }

    /// Stamps that are not known yet share the entry's round trip.
    async fn read(
        &self,
        l2: L2<'_>,
        stamps: &Stamps,
        budget: &mut Budget,
    ) -> Result<(Option<Stored>, StampSnapshot), Unavailable> {
        l2.avoid_backlog(Some(&self.key), stamps)?;
        let (read, had_time) = (l2.link.session.read(&self.key), !budget.left().is_zero());
        let read = match l2
            .known_basis(stamps, self.floor)
            .filter(|_| !l2.is_stamp_idle(stamps))
        {
            Some(basis) => l2.ask("read", budget, read).await.map(|it| (it, basis)),
            None => Box::pin(l2.ask("read", budget, try_join(read, l2.fetch_basis(stamps)))).await,
        };
        // A huge value of somebody else's would slow every read and claim of the key.
        let max_len = self.policy.max_value_bytes.saturating_add(LONGEST_HEADER);
        let suspect = match &read {
            Ok((stored, _)) => stored.as_ref().is_some_and(|it| it.bytes.len() > max_len),
            Err(Unavailable) => had_time && budget.left().is_zero(),
        };
        if !suspect {
            return read;
        }
        l2.link.trim(&self.key, max_len);
        if read.is_ok() {
            self.unreadable(&"it is larger than `max_value_bytes`");
        }
        Err(Unavailable)
    }

    async fn find_or_claim(
        &self,
        l2: L2<'_>,
        seat: &FlightGuard,
        stamps: &Stamps,
        patience: Patience,
        budget: &mut Budget,
    ) -> Result<Consulted, Unavailable> {
        let mut began = self.instance.clock.event_time();
        let (mut unseen, mut basis) = self.read(l2, stamps, budget).await?;
        if unseen.is_none() {
            seat.correct(None, false);
        }
        let (mut seen, mut rejected) = (None, 0);
        let mut rivals = Rivals::default();
        loop {
            if let Some(stored) = unseen.take() {
                let found = self.decode(l2, &stored, began, budget).await?;
                if let Some(consulted) = self.weigh(found, seat, &rivals) {
                    return Ok(consulted);
                }
                (seen, rejected) = (Some(stored.fingerprint()), rejected + 1);
                // The entry may have shown that a stamp has moved on.
                l2.avoid_backlog(Some(&self.key), stamps)?;
                basis = l2.basis(stamps, self.floor, budget).await?;
            }

            let settled = pin!(seat.flight().settled.notified());
            began = self.instance.clock.event_time();
            let (hold, claimed) =
                Box::pin(self.claim(l2, stamps, seen.clone(), &basis, budget)).await?;
            if claimed == Claimed::Granted {
                let (token, hold) = (hold.token(), Some(hold));
                return Ok(Consulted::Load(Permit::Claim { token, hold, basis }));
            }
            hold.forget();
            let rival = match claimed {
                Claimed::Found(stored) if rejected < MOST_REJECTED => {
                    unseen = Some(stored);
                    continue;
                }
                Claimed::Loading(token) => Some(token),
                _ => None,
            };
            if let Some(incumbent) = self.meanwhile(seat) {
                return Ok(Consulted::Incumbent(incumbent));
            }
            let now = self.instance.clock.mono_time();
            let Some(token) = rival.filter(|_| !self.gives_up(seat, now)) else {
                return Ok(Consulted::Load(Permit::Nowhere));
            };
            let failures = rivals.meet(token) + seat.flight().failures();
            if self.is_impatient(seat, now) || failures >= FAILURES_BEFORE_LOADING_ALONGSIDE {
                return Ok(Consulted::Load(Permit::Claim {
                    token,
                    hold: None,
                    basis,
                }));
            }
            if patience == Patience::None {
                return Ok(Consulted::Busy);
            }
            _ = timeout(rivals.next_poll().min(self.until_deadline(now)), settled).await;
            // That was a wait for a load, not for the store.
            *budget = l2.link.budget();
            // A claim on the old basis would displace a load that began after the invalidation.
            if any_superseded(stamps) {
                l2.avoid_backlog(Some(&self.key), stamps)?;
                basis = l2.basis(stamps, self.floor, budget).await?;
            }
        }
    }

    /// Whether what L2 has ends the call. If not, it is the incumbent now, in the place of L1's.
    fn weigh(
        &self,
        found: Option<Sighting>,
        seat: &FlightGuard,
        rivals: &Rivals,
    ) -> Option<Consulted> {
        let now = self.instance.clock.ttl_time();
        let due = |it: &Sighting| {
            rivals.latest.is_none()
                && self.due.is_none()
                && self.reading().is_due(&it.landing.entry, now)
        };
        match found {
            Some(mut found) if self.settles(&found) && !due(&found) => {
                if rivals.latest.is_some() {
                    found.landing.level = Level::Origin;
                }
                Some(Consulted::Found(found.landing))
            }
            found => {
                seat.correct(found.map(|it| it.landing), self.policy.l1);
                self.resting(seat).map(Consulted::Incumbent)
            }
        }
    }

    /// The incumbent, if its last refresh has only just failed.
    fn resting(&self, seat: &FlightGuard) -> Option<Sighting> {
        self.fallback(seat)
            .filter(|it| self.trouble(it) == Trouble::Resting)
    }

    async fn claim(
        &self,
        l2: L2<'_>,
        stamps: &Stamps,
        seen: Option<Bytes>,
        basis: &StampSnapshot,
        budget: &mut Budget,
    ) -> Result<(ClaimGuard, Claimed), Unavailable> {
        l2.avoid_backlog(Some(&self.key), stamps)?;
        let hold = l2.link.hold(&self.key, &self.watchdog);
        let basis = basis.digest(self.policy.version);
        let claim = Claim::new(hold.token(), CLAIM_TTL, Intent::Load { seen, basis });
        let claimed = l2
            .ask("claim", budget, l2.link.session.claim(&self.key, claim))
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
