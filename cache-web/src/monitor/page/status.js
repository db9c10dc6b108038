// The state of the instance, and what needs an operator's attention.

// How long past its `flush_interval` a pending write may wait before the page warns, in seconds.
const LATE_FLUSH = 10;

// The name and the meaning of each state. They hold no figure: a screen reader announces each change.
const STATES = {
  healthy: ["healthy", ""],
  degraded: [
    "degraded",
    "This instance reaches Redis, but does not hear the others, cannot deliver its invalidations, or finds Redis full. Or its change feed is behind. Calls are still answered, with more loads from the origin. The log has the cause.",
  ],
  down: [
    "Redis is down",
    "Calls are still answered, from L1 and the origin, which gets more loads. Writes on other instances show here only after `degraded_ttl`, or `outage_ttl` if that is set. Invalidations are queued until Redis is back, and would be lost if this instance restarted. Redis may also be up and refusing this instance: the log has the cause.",
  ],
  closed: ["shut down", "This instance has shut its caches down. Calls are still answered, all from the origin."],
};

function showState(state, [name, meaning] = STATES[state] ?? [state, ""]) {
  const pill = find("#state");
  if (pill.dataset.state !== state) pill.dataset.state = state;
  setText(pill, name);
  setSentence(find("#meaning"), meaning);
}

// `since` is when the figures on the page were taken, if it has any.
function showUnreachable(status, since) {
  const cause = isRefusal(status)
    ? "The service refuses this page's requests: reload it to sign in again."
    : "The service does not answer. The page keeps trying.";
  showState("unreachable", ["unreachable", since ? `${cause} The figures are old, from ${timeOfDay(since)}.` : cause]);
}

function warnings({ health, unused, caches, settings }) {
  const warmups = health.warmups.filter((it) => it.state !== "complete");
  const feeds = (health.feeds ?? []).filter((it) => it.failing);
  return [
    ...Object.entries(caches).flatMap(([name, cache]) => warningsOfCache(name, cache, settings[name])),
    ...feeds.map(warningOfFeed),
    ...warmups.map((it) => `A warm-up is ${it.state}, after ${number(it.keys)} keys.`),
    ...unused.map((name) => `The config names the cache “${name}”, which no code has used yet.`),
  ];
}

function warningOfFeed({ name, lag, behind }) {
  const effect = behind ? " Until it catches up, entries are reloaded once they are older than `degraded_ttl` or `outage_ttl`." : "";
  return `The change feed “${name}” is failing, and is ${time(seconds(lag))} behind.${effect}`;
}

function warningsOfCache(name, cache, settings) {
  const { write_behind_backlog: backlog, write_behind_dead_letters: dead } = cache;
  const waited = seconds(cache.write_behind_age);
  return [
    cache.audits_stale > 0 &&
      `In “${name}”, ${auditResult(cache)}. The log names the function: look for a write that does not evict, or a key that lacks an argument.`,
    dead > 0 &&
      `“${name}” has ${counted(dead, "dead letter")}, which its sink did not take. The cause is in the sink's own log. Mend it, then replay or discard them. To see them, run: ${deadLettersCommand(name)}`,
    backlog > 0 &&
      waited > parseTime(settings.flush_interval) + LATE_FLUSH &&
      `“${name}” has ${counted(backlog, "pending write")}, and the oldest has waited ${time(waited)}. Its sink fails or is slow, or no instance flushes it.`,
    settings.bypass === "true" && `“${name}” is bypassed: its reads all go to the origin.`,
    cache.key_conflict && `Two functions share “${name}” and state no key.`,
  ].filter(Boolean);
}
