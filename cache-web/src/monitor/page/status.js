// The state of the instance, in the header and in the tab's title.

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

// `alarms` are the few words for each fault that harms callers. With one, the header is not green.
function showState(state, alarms = [], [name, meaning] = STATES[state] ?? [state, ""]) {
  const faults = [...new Set(state === "healthy" ? alarms : [name, ...alarms])];
  const [pill, look] = [find("#state"), state === "healthy" && faults.length ? "alarm" : state];
  if (pill.dataset.state !== look) pill.dataset.state = look;
  setText(pill, faults[0] ?? name);
  setSentence(find("#meaning"), meaning);
  setText(find("title"), faults.length ? `⚠ ${faults.join(", ")} · Caches` : "Caches");
}

// "healthy" must not be read as "no value is stale" where nothing compares hits with the origin.
function showUnchecked({ settings }) {
  const all = Object.values(settings);
  const count = all.filter(isUnchecked).length;
  const where = count < all.length ? ` in ${counted(count, "cache")}` : "";
  setText(find("#unchecked"), count ? `staleness is not checked${where}` : "");
}

// `since` is when the figures on the page were taken, if it has any.
function showUnreachable(status, since) {
  const cause = isRefusal(status)
    ? "The service refuses this page's requests: reload it to sign in again."
    : "The service does not answer. The page keeps trying.";
  showState("unreachable", [], ["unreachable", since ? `${cause} The figures are old, from ${timeOfDay(since)}.` : cause]);
}
