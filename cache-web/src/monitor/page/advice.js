// One sentence of advice for a cache, from its counts and settings.

const ENOUGH_READS = 100;
const GOOD_HIT_RATE = 0.9;

const isGood = (counts) => hits(counts) >= GOOD_HIT_RATE * reads(counts);

function advice(name, stats, samples) {
  const [cache, settings, state] = [stats.caches[name], stats.settings[name], stats.health.state];
  if (settings.bypass === "true") {
    return "`bypass` is on, so every read goes to the origin: set it to `false` to cache again.";
  }
  if (state === "closed") return "The instance is shut down, so every read goes to the origin.";
  if (settings.l1 === "false" && settings.l2 === "false") {
    return "`l1` and `l2` are both off, so nothing is kept: turn one on to cache.";
  }
  if (state === "down") return "There is no advice while Redis is down, since that causes misses of its own.";

  if (loadsFail(samples.recent(name))) return "Loads are failing: check the origin before you change a setting.";
  if (cache.audits_stale > 0) {
    return "Some hits were stale, so a higher hit rate would do harm: first mend the evict or the key of the function that the log names.";
  }

  const [total, recent] = [samples.total(name), samples.recent(name)].map(withoutWarmup);
  const isRecent = reads(recent) >= ENOUGH_READS;
  const countsFor = (name) => (isRecent ? samples.recent(name) : samples.total(name));
  const counts = isRecent ? recent : total;
  const apart = counts.warmupMisses > 0 ? ", apart from the warm-up" : "";
  if (reads(counts) < ENOUGH_READS) return `There have been too few reads for advice${apart}.`;
  // Advice from the totals would contradict the recent hit rate above it.
  if (reads(recent) > 0 && isGood(recent) !== isGood(counts)) {
    const [change, share] = [isGood(recent) ? "risen" : "fallen", `${number(hits(recent))} of ${counted(reads(recent), "read")}`];
    return `The hit rate has ${change}: ${share} hit in the ${samples.span}. That is too few reads for advice.`;
  }
  const when = isRecent ? `In the ${samples.span}` : "Since the start";
  return `${when}${apart}, ${finding(counts, name, stats, countsFor)}.`;
}

// A warm-up misses on purpose, mostly with keys that are new to the instance.
function withoutWarmup(counts) {
  const isAffected = (name) => name === "origin" || name.endsWith("_first_seen");
  return mapCounts(counts, (count, name) => (isAffected(name) ? Math.max(0, count - counts.warmupMisses) : count));
}

// `countsFor` gives the counts of any cache, over the same time as `counts`.
function finding(counts, name, stats, countsFor) {
  const [cache, settings] = [stats.caches[name], stats.settings[name]];
  if (isGood(counts)) return whenHitsAreMany(counts, cache, settings);
  if (counts.bypassed > counts.origin) {
    return cache.key_conflict
      ? "reads were bypassed because two functions share the cache: state `key` on both"
      : "reads were bypassed rather than missed: `bypass` was on, or the log says why";
  }
  if (2 * counts.loadErrors > counts.loads) {
    return "most loads failed and left nothing to keep: check the origin, and see `stale_if_error`";
  }
  if (2 * counts.unstorable > counts.origin) {
    return `most values could not be stored: raise ${current(settings, "max_value_bytes")}, unless the log gives another reason`;
  }
  // Without an L2 it has no causes, and L1's misses are the ones that reach the origin.
  const main = mainCause(counts, "l2") ?? mainCause(counts, "l1");
  if (!main) return "the misses had no known cause";
  const limit = main.cause === "expired" && limitingInput(name, stats, countsFor);
  const hasWarmup = cache.warmup_misses > 0;
  const cause = limit ? remedyOfInput(limit, name, stats, countsFor) : causeAndRemedy(main, counts, cache, settings, hasWarmup);
  return `an estimated ${main.share} of misses were ${cause}`;
}

// The origin is spared, but a hit in L2 still costs a round trip.
function whenHitsAreMany(counts, cache, settings) {
  const main = settings.l1 === "true" && counts.l2 > counts.l1 ? mainCause(counts, "l1") : null;
  if (main?.cause !== "expired" && main?.cause !== "pushed_out") return "the hit rate is good";
  const setting = main.cause === "expired" ? "l1_ttl" : fullerLimit(cache, settings);
  return `the hit rate is good, though most hits came from Redis: a higher ${current(settings, setting)} would probably save round trips`;
}

function mainCause(counts, level) {
  const count = (cause) => counts[`${level}_${cause}`];
  const cause = CAUSES.reduce((most, it) => (count(it) > count(most) ? it : most));
  return count(cause) > 0 ? { level, cause, share: percent(count(cause), sum(CAUSES.map(count)), 0) } : null;
}

function causeAndRemedy({ level, cause }, counts, cache, settings, hasWarmup) {
  const followsNested = settings.follow_nested === "true";
  if (cause === "first_seen") {
    const obstacle = followsNested ? "`unless`, or an inner read that is bypassed or fails" : "`unless`";
    return `of keys not seen before or values not stored, which no TTL or size helps: ${hasWarmup ? "" : "warm the cache up, "}check that \`key\` has no part that changes with each call, or look for what keeps values out, such as ${obstacle}`;
  }
  if (cause === "invalidated") {
    const remedy = "use narrower tags, or a put in the place of an evict";
    const softly = settings.stale_while_revalidate === "off" ? ", or set `stale_while_revalidate` and soft-purge" : "";
    const inputs = followsNested ? ", which includes a write to any cached read that a value was made from" : "";
    return `of invalidated entries${inputs}: ${remedy}${softly}`;
  }
  if (cause === "expired") {
    const names = ttlsInForce(level, counts, settings).map((name) => current(settings, name));
    return `of expired entries: raise ${names.join(" and ")}, if older values will do`;
  }
  return level === "l2"
    ? "of entries that Redis pushed out for size: raise its `maxmemory`"
    : `of entries that L1 pushed out for size: raise ${current(settings, fullerLimit(cache, settings))}`;
}

// The inner cache whose TTL ends most of this cache's entries, at any depth. `null` if its own TTL does.
function limitingInput(name, stats, countsFor, outer = []) {
  const counts = countsFor(name);
  const loads = (limit) => counts[nameOfLimit(limit)];
  const limits = stats.caches[name].input_limits.filter((it) => it.cache in stats.caches && !outer.includes(it.cache));
  if (2 * sum(limits.map(loads)) <= counts.loads - counts.loadErrors || limits.length === 0) return null;
  const main = limits.reduce((most, it) => (loads(it) > loads(most) ? it : most));
  return (!main.negative && limitingInput(main.cache, stats, countsFor, [...outer, name])) || main;
}

function remedyOfInput({ cache: inner, negative }, name, stats, countsFor) {
  const ttlsOf = (cache) => {
    const counts = countsFor(cache);
    const hasL2 = counts.l2 > 0 || mainCause(counts, "l2");
    return hasL2 ? ["l2_ttl"] : l1Ttls(stats.settings[cache]);
  };
  const [theirs, own] = [negative ? ["negative_ttl"] : ttlsOf(inner), ttlsOf(name)];
  const listed = (cache, ttls) => ttls.map((ttl) => current(stats.settings[cache], ttl)).join(" and ");
  const isOwnLonger = parseTime(stats.settings[name][own[0]]) > parseTime(stats.settings[inner][theirs[0]]);
  const alsoOwn = isOwnLonger ? "" : `, and this cache's ${listed(name, own)}`;
  return `of entries that expired with what they read from “${inner}”: raise that cache's ${listed(inner, theirs)}${alsoOwn}, if older values will do`;
}

// `l2_ttl` caps `l1_ttl`, even without an L2.
const l1Ttls = (settings) => (parseTime(settings.l1_ttl) < parseTime(settings.l2_ttl) ? ["l1_ttl"] : ["l1_ttl", "l2_ttl"]);

// The settings that end the life of most entries at `level`.
function ttlsInForce(level, counts, settings) {
  const own = level === "l2" ? "l2_ttl" : "l1_ttl";
  const isShorter = (name, other) => settings[name] !== "off" && parseTime(settings[name]) < parseTime(settings[other]);
  if (2 * counts.negativeHits > hits(counts) && isShorter("negative_ttl", own)) return ["negative_ttl"];
  if (isShorter("idle_ttl", own)) return ["idle_ttl"];
  return level === "l1" ? l1Ttls(settings) : [own];
}

function fullerLimit(cache, settings) {
  const byEntries = cache.l1_entries / Number(settings.l1_max_entries);
  return byEntries > cache.l1_bytes / parseSize(settings.l1_max_bytes) ? "l1_max_entries" : "l1_max_bytes";
}

const current = (settings, name) => `\`${name}\` (now ${settings[name]})`;
