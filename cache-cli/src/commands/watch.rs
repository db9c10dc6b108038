//! `watch`: prints invalidations as they pass, and says when it has missed some.

use std::convert::Infallible;
use std::fmt;
use std::time::{Duration, SystemTime};

use cache_core::store::{
    Event, Group, InstanceId, Invalidation, Position, StoreError, StoreErrorKind, Target,
};
use cache_redis::__cli::Inspector;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::namespace::Namespace;
use crate::output::{Output, Seconds, Text, note};

/// After this much silence it checks its subscription. It is also the pause before a new one.
const CHECK_AFTER: Duration = Duration::from_secs(1);

/// Ends only if the output is closed, or Redis refuses.
pub(super) async fn watch(namespace: &Namespace, output: Output) -> Result<()> {
    let mut watcher = Watcher {
        name: &namespace.name,
        inspector: &namespace.inspector,
        output,
        heard: None,
        is_subscribed: false,
    };
    loop {
        let Err(error) = watcher.subscribe_and_print().await;
        match error {
            Error::Redis(cause) if cause.kind() != StoreErrorKind::Misconfigured => {
                if std::mem::take(&mut watcher.is_subscribed) || watcher.heard.is_none() {
                    note(format_args!("not watching: {cause}. Trying again"));
                }
                sleep(CHECK_AFTER).await;
            }
            error => return Err(error),
        }
    }
}

struct Watcher<'a> {
    name: &'a str,
    inspector: &'a Inspector,
    output: Output,
    /// Each broadcast up to this one has been printed, or reported as missed.
    heard: Option<Position>,
    is_subscribed: bool,
}

impl Watcher<'_> {
    async fn subscribe_and_print(&mut self) -> Result<Infallible> {
        // Read first, so that a write just before the subscription shows as a gap and not as nothing.
        if let Some(control) = self.inspector.control().await? {
            self.skip_to(control.position)?;
        }
        let mut broadcasts = self.inspector.broadcasts().await?;
        self.is_subscribed = true;
        note(format_args!("watching {}", self.name));

        let mut is_message_due = false;
        loop {
            if let Ok(event) = timeout(CHECK_AFTER, broadcasts.receive()).await {
                is_message_due = false;
                if let Event::Written {
                    position,
                    writer,
                    invalidations,
                } = event?
                {
                    self.print_write(position, writer, &invalidations)?;
                }
                continue;
            }
            if is_message_due || !broadcasts.is_on_primary(self.inspector) {
                let cause = "the subscription no longer gets the fleet's messages";
                return Err(StoreError::new(StoreErrorKind::Unavailable, cause).into());
            }
            match self.inspector.control().await?.map(|it| it.position) {
                // A new epoch is not broadcast.
                Some(latest) if latest.count == 0 => self.skip_to(latest)?,
                latest => is_message_due = latest.is_some() && latest != self.heard,
            }
        }
    }

    fn print_write(
        &mut self,
        position: Position,
        writer: InstanceId,
        invalidations: &[Invalidation],
    ) -> Result<()> {
        self.skip_to(Position::new(
            position.epoch,
            position.count.saturating_sub(1),
        ))?;
        self.heard = Some(position);
        (invalidations.iter()).try_for_each(|it| self.print(Happening::of(it, writer)))
    }

    /// Reports what lies between the last broadcast that was heard and `position`.
    fn skip_to(&mut self, position: Position) -> Result<()> {
        let Some(heard) = self.heard.replace(position) else {
            return Ok(());
        };
        let mut writes = position.count;
        if heard.epoch == position.epoch {
            writes = writes.saturating_sub(heard.count);
        } else {
            self.print(Happening::NewEpoch)?;
        }
        if writes > 0 {
            self.print(Happening::Missed { writes })?;
        }
        Ok(())
    }

    fn print(&self, happening: Happening) -> Result<()> {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        self.output.print(&Line { time, happening })
    }
}

#[derive(Serialize)]
struct Line {
    time: String,
    #[serde(flatten)]
    happening: Happening,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Happening {
    Invalidation {
        action: &'static str,
        target: &'static str,
        name: Option<Text>,
        held_off_for: Option<Seconds>,
        writer: String,
    },
    Missed {
        writes: u64,
    },
    NewEpoch,
}

impl Happening {
    fn of(invalidation: &Invalidation, writer: InstanceId) -> Self {
        let (action, held_off_for) = match invalidation {
            Invalidation::Purge(_) => ("purge", None),
            Invalidation::HoldOff(_, span) => ("evict", Some(Seconds(*span))),
            Invalidation::Evict(_) => ("evict", None),
        };
        let (target, name) = match invalidation.target() {
            Target::Key(key) => ("key", Some(key.as_str())),
            Target::Group(Group::Cache(name)) => ("cache", Some(&**name)),
            Target::Group(Group::Tag(name)) => ("tag", Some(&**name)),
            _ => ("namespace", None),
        };
        let (name, writer) = (name.map(Text::new), format!("{:016x}", writer.0));
        Self::Invalidation {
            action,
            target,
            name,
            held_off_for,
            writer,
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.time)?;
        match &self.happening {
            Happening::Invalidation {
                action,
                target,
                name,
                held_off_for,
                writer,
            } => {
                write!(f, "{writer} {action} {target}")?;
                name.iter().try_for_each(|it| write!(f, " {it}"))?;
                held_off_for
                    .iter()
                    .try_for_each(|it| write!(f, " and hold off for {it}"))
            }
            Happening::Missed { writes } => write!(f, "missed writes: {writes}"),
            Happening::NewEpoch => {
                f.write_str("new epoch: Redis has restarted, failed over or been flushed")
            }
        }
    }
}
