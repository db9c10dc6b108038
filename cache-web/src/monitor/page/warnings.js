// What needs an operator's attention.
//
// A warning has a `text`. It may have an `alarm`, which is its few words for the header and the tab's
// title, and the arguments of a `command` for `commandRow`.

// How long past its `flush_interval` a pending write may wait before the page warns, in seconds.
const LATE_FLUSH = 10;

function warnings(stats, samples) {
  const warmups = stats.health.warmups.filter((it) => it.state !== "complete");
  const feeds = (stats.health.feeds ?? []).filter((it) => it.failing);
  const all = [
    ...Object.keys(stats.caches).flatMap((name) => warningsOfCache(name, stats, samples)),
    ...feeds.map(warningOfFeed),
    ...warmups.map((it) => ({ text: `A warm-up is ${it.state}, after ${number(it.keys)} keys.` })),
    ...stats.unused.map((name) => ({ text: `The config names the cache “${name}”, which no code has used yet.` })),
  ];
  return [...all.filter((it) => it.alarm), ...all.filter((it) => !it.alarm)];
}

function warningOfFeed({ name, lag, behind }) {
  const effect = behind ? " Until it catches up, entries are reloaded once they are older than `degraded_ttl` or `outage_ttl`." : "";
  return { alarm: "a feed fails", text: `The change feed “${name}” is failing, and is ${time(seconds(lag))} behind.${effect}` };
}

function warningsOfCache(name, stats, samples) {
  const [cache, settings, recent] = [stats.caches[name], stats.settings[name], samples.recent(name)];
  const [backlog, waited] = [cache.write_behind_backlog, seconds(cache.write_behind_age)];
  return [
    loadsFail(recent) && warningOfLoads(name, recent, samples.span),
    cache.audits_stale > 0 && {
      alarm: "hits were stale",
      text: `In “${name}”, ${auditResult(cache)}. The log names the function: look for a write that does not evict, or a key that lacks an argument.`,
    },
    cache.write_behind_dead_letters > 0 && warningOfDeadLetters(name, stats),
    backlog > 0 && waited > parseTime(settings.flush_interval) + LATE_FLUSH && {
      alarm: "writes are late",
      text: `“${name}” has ${counted(backlog, "pending write")}, and the oldest has waited ${time(waited)}. Its sink fails or is slow, or no instance flushes it.`,
    },
    settings.bypass === "true" && { text: `“${name}” is bypassed: its reads all go to the origin.` },
    cache.key_conflict && { text: `Two functions share “${name}” and state no key.` },
  ].filter(Boolean);
}

function warningOfLoads(name, recent, span) {
  const failed = `${number(failedLoads(recent))} of ${counted(triedLoads(recent), "load")}`;
  const how = recent.shed > 0 ? "failed or were held back by the origin's limits" : "failed";
  const served = recent.expiredServed > 0 ? `, and ${counted(recent.expiredServed, "read")} got an expired value` : "";
  return { alarm: "loads fail", text: `In “${name}”, ${failed} ${how} in the ${span}${served}. Check the origin.` };
}

function warningOfDeadLetters(name, stats) {
  const [count, namespace] = [stats.caches[name].write_behind_dead_letters, usableNamespace(stats)];
  const list = namespace === null ? "The service's `dead_letters()` lists them." : "To list them:";
  return {
    alarm: "dead letters",
    text: `“${name}” has ${counted(count, "dead letter")}, which its sink did not take. The cause is in the sink's own log. Mend it, then replay or discard them. ${list}`,
    command: namespace !== null && [namespace, ["dead-letters", "list"], [quotedName(name)]],
  };
}

function showWarnings(all) {
  const list = find("#warnings");
  while (list.children.length > all.length) list.lastElementChild.remove();
  all.forEach(({ text, command }, at) => {
    const item = list.children[at] ?? list.appendChild(element("li", element("p"), element("ul")));
    setSentence(find("p", item), text);
    // A row that stays keeps its selection, which the operator may be about to copy.
    const [shown, row] = [find("ul", item), command && commandRow(...command)];
    if (!row) shown.replaceChildren();
    else if (find("code", shown)?.textContent !== find("code", row).textContent) shown.replaceChildren(row);
  });
}
