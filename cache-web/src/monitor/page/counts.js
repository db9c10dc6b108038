// A cache's counts since the instance started, and over the last minute. The instance keeps only the
// former, so the latter are differences between the samples that the page has taken.

const PERIOD = 1000;
const WINDOW = 60 * PERIOD;
const OUTCOMES = ["l1", "l2", "origin", "bypassed"];
const CAUSES = ["first_seen", "expired", "invalidated", "pushed_out"];

const nameOfLimit = ({ cache, negative }) => `limitedBy:${negative}:${cache}`;

// The counts of a cache's stats that only rise, as a flat object.
function countsOf(cache) {
  const causes = (level) => CAUSES.map((cause) => [`${level}_${cause}`, cache[`${level}_miss_causes`][cause]]);
  return {
    l1: cache.l1_hits,
    l2: cache.l2_hits,
    origin: cache.misses,
    bypassed: cache.bypassed,
    negativeHits: cache.negative_hits,
    loads: cache.loads,
    loadErrors: cache.load_errors - cache.exempt_errors,
    shed: cache.shed,
    expiredServed: cache.stale,
    unstorable: cache.unstorable,
    warmupMisses: cache.warmup_misses,
    ...Object.fromEntries(cache.input_limits.map((limit) => [nameOfLimit(limit), limit.loads])),
    ...Object.fromEntries([...causes("l1"), ...causes("l2")]),
  };
}

const hits = (counts) => counts.l1 + counts.l2;
const reads = (counts) => sum(OUTCOMES.map((outcome) => counts[outcome]));
const failedLoads = (counts) => counts.loadErrors + counts.shed;
const triedLoads = (counts) => counts.loads + counts.shed;
// The share is that of the alert `CacheLoadsFail`. A few errors that reach their callers are no outage.
const loadsFail = (counts) =>
  failedLoads(counts) > 0.05 * triedLoads(counts) && (counts.expiredServed > 0 || failedLoads(counts) >= 10);

const mapCounts = (counts, change) =>
  Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, change(count, name)]));
const difference = (later, earlier) => mapCounts(later, (count, name) => count - (earlier?.[name] ?? 0));

// The origin time saved: the reads that needed no load, times the mean load time of a key. It is
// unknown until this instance has loaded something. The mean is by key, since a batch loads many.
function saved(cache) {
  const { count, sum: total } = cache.load_latency;
  const keys = Math.max(count, cache.misses - cache.joined);
  return count ? ((cache.l1_hits + cache.l2_hits + cache.joined) * seconds(total)) / keys : 0;
}

class Samples {
  // Oldest first. Each has its time, and the counts of each cache by name.
  #samples = [];

  add(at, caches) {
    const counts = new Map(caches.map(([name, cache]) => [name, countsOf(cache)]));
    const hasFallen = ([name, before]) => !counts.has(name) || reads(counts.get(name)) < reads(before);
    const hasRestarted = [...(this.#samples.at(-1)?.counts ?? [])].some(hasFallen);
    const isRecent = (sample) => at - sample.at < WINDOW + PERIOD / 2;
    this.#samples = [...(hasRestarted ? [] : this.#samples.filter(isRecent)), { at, counts }];
  }

  // The next sample may be of another process.
  forget() {
    this.#samples = [];
  }

  // The time that `recent` covers, in words.
  get span() {
    const covered = this.#samples.at(-1).at - this.#samples[0].at;
    return covered > WINDOW - 2 * PERIOD ? "last minute" : `last ${number(covered / 1000)} s`;
  }

  total(name) {
    return this.#samples.at(-1).counts.get(name);
  }

  recent(name) {
    return difference(this.total(name), this.#samples[0].counts.get(name));
  }

  // Of all caches, between the last two samples. `null` until there are two.
  get readsPerSecond() {
    const [before, last] = this.#samples.slice(-2);
    const all = (sample) => sum([...sample.counts.values()].map(reads));
    return last ? (1000 * (all(last) - all(before))) / (last.at - before.at) : null;
  }

  // The counts of each period that has a sample, and how many periods ago that was.
  periods(name) {
    const period = (sample) => Math.floor(sample.at / PERIOD);
    const isLastOfPeriod = (sample, at, all) => !all[at + 1] || period(all[at + 1]) > period(sample);
    const ends = this.#samples.filter((sample, at, all) => at === 0 || isLastOfPeriod(sample, at, all));
    return ends.slice(1).map((sample, at) => ({
      ago: period(ends.at(-1)) - period(sample),
      counts: difference(sample.counts.get(name) ?? {}, ends[at].counts.get(name)),
    }));
  }
}
