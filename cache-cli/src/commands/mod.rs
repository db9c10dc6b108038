//! One module for each command.

mod caches;
mod dead_letters;
mod evict;
mod explain;
mod watch;

use crate::args::{Args, Command, DeadLetters};
use crate::confirm::Consent;
use crate::error::{Error, Result};
use crate::namespace::{IfUnknown, Namespace};
use crate::output::Output;

pub(crate) async fn run(args: &Args, output: Output) -> Result<()> {
    let store = args.connect.store()?;
    let name = args.namespace.as_deref().filter(|it| !it.is_empty());
    let name = name.ok_or(Error::usage(
        "name the namespace, with --namespace or CACHE_NAMESPACE",
    ))?;
    let namespace = &Namespace::open(store, name).await?;
    let consent = if args.yes {
        Consent::Given
    } else {
        Consent::Ask
    };
    match &args.command {
        Command::Caches => output.print(&caches::list(namespace).await?),
        Command::Explain(key) => output.print(&explain::explain(namespace, key).await?),
        Command::Evict { key, force } => {
            output.print(&evict::key(namespace, key, IfUnknown::with_force(*force), consent).await?)
        }
        Command::EvictTag { tag } => output.print(&evict::tag(namespace, tag, consent).await?),
        Command::Clear { cache, force } => output
            .print(&evict::cache(namespace, cache, IfUnknown::with_force(*force), consent).await?),
        Command::Watch => watch::watch(namespace, output).await,
        Command::DeadLetters(DeadLetters::List { cache, limit }) => {
            output.print(&dead_letters::list(namespace, cache, *limit).await?)
        }
        Command::DeadLetters(DeadLetters::Replay { cache }) => {
            output.print(&dead_letters::replay(namespace, cache, consent).await?)
        }
        Command::DeadLetters(DeadLetters::Discard { key, all: true }) => {
            output.print(&dead_letters::discard_all(namespace, &key.cache, consent).await?)
        }
        Command::DeadLetters(DeadLetters::Discard { key, all: false }) => {
            output.print(&dead_letters::discard(namespace, key, consent).await?)
        }
    }
}
