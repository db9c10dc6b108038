// One sentence of advice for a cache, from its counts and settings.

const ENOUGH_READS = 100;
const GOOD_HIT_RATE = 0.9;

function advice({ cache, settings, state, total, recent, span }) {
  if (settings.bypass === "true") {
    return "`bypass` is on, so every read goes to the origin: set it to `false` to cache again.";
  }
  if (state === "closed") return "The instance is shut down, so every read goes to the origin.";
  if (settings.l1 === "false" && settings.l2 === "false") {
    return "`l1` and `l2` are both off, so nothing is kept: turn one on to cache.";
  }
  if (state === "down") return "There is no advice while Redis is down, since that causes misses of its own.";

  const [counts, when] = reads(recent) >= ENOUGH_READS ? [recent, `In the ${span}`] : [total, "Since the start"];
  if (reads(counts) < ENOUGH_READS) return "There have been too few reads for advice.";
  return `${when}, ${finding(counts, cache, settings)}.`;
}

function finding(counts, cache, settings) {
  if (hits(counts) >= GOOD_HIT_RATE * reads(counts)) return whenHitsAreMany(counts, cache, settings);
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
  return `an estimated ${main.share} of misses were ${causeAndRemedy(main, counts, cache, settings)}`;
}

// The origin is spared, but a hit in L2 still costs a round trip.
function whenHitsAreMany(counts, cache, settings) {
  const main = settings.l1 === "true" && counts.l2 > counts.l1 ? mainCause(counts, "l1") : null;
  if (main?.cause !== "expired" && main?.cause !== "pushed_out") return "the hit rate is good: there is nothing to change";
  const setting = main.cause === "expired" ? "l1_ttl" : fullerLimit(cache, settings);
  return `the hit rate is good, though most hits came from Redis: a higher ${current(settings, setting)} would probably save round trips`;
}

function mainCause(counts, level) {
  const count = (cause) => counts[`${level}_${cause}`];
  const cause = CAUSES.reduce((most, it) => (count(it) > count(most) ? it : most));
  return count(cause) > 0 ? { level, cause, share: percent(count(cause), sum(CAUSES.map(count)), 0) } : null;
}

function causeAndRemedy({ level, cause }, counts, cache, settings) {
  const followsNested = settings.follow_nested === "true";
  if (cause === "first_seen") {
    const obstacle = followsNested ? "`unless`, or an inner read that is bypassed or fails" : "`unless`";
    return `of keys not seen before or values not stored, which no TTL or size helps: warm the cache up, check that \`key\` has no part that changes with each call, or look for what keeps values out, such as ${obstacle}`;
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

// The settings that end the life of most entries at `level`.
function ttlsInForce(level, counts, settings) {
  const own = level === "l2" ? "l2_ttl" : "l1_ttl";
  const isShorter = (name, other) => settings[name] !== "off" && parseTime(settings[name]) < parseTime(settings[other]);
  if (2 * counts.negativeHits > hits(counts) && isShorter("negative_ttl", own)) return ["negative_ttl"];
  if (isShorter("idle_ttl", own)) return ["idle_ttl"];
  // `l2_ttl` caps `l1_ttl`, even without an L2.
  return level === "l1" && !isShorter("l1_ttl", "l2_ttl") ? ["l1_ttl", "l2_ttl"] : [own];
}

function fullerLimit(cache, settings) {
  const byEntries = cache.l1_entries / Number(settings.l1_max_entries);
  return byEntries > cache.l1_bytes / parseSize(settings.l1_max_bytes) ? "l1_max_entries" : "l1_max_bytes";
}

const current = (settings, name) => `\`${name}\` (now ${settings[name]})`;
