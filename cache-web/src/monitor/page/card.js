// The card of one cache.

const BARS = WINDOW / PERIOD;

const saving = (value) => (value ? time(value) : NOTHING);
const auditResult = ({ audits_same: same, audits_stale: stale }) =>
  `${number(stale)} of ${number(same + stale)} audited hits were stale`;
const isUnchecked = (settings) => !(Number(settings.audit) > 0) && settings.bypass !== "true";

class Card {
  root = fromTemplate("card");

  constructor(name) {
    this.name = name;
    show(this.root, { name });
  }

  update(stats, samples) {
    const [cache, settings, state] = [stats.caches[this.name], stats.settings[this.name], stats.health.state];
    const [total, recent] = [samples.total(this.name), samples.recent(this.name)];
    show(this.root, {
      ...Object.fromEntries(OUTCOMES.map((outcome) => [outcome, percent(recent[outcome], reads(recent))])),
      recentHitRate: percent(hits(recent), reads(recent)),
      recentReads: counted(reads(recent), "read"),
      hitRate: percent(hits(total), reads(total)),
      reads: number(reads(total)),
      bypassedReads: number(total.bypassed),
      saved: saving(saved(cache)),
      load: latency(cache.load_latency),
      store: latency(cache.store_latency),
      loads: number(cache.loads),
      joined: number(cache.joined),
      errors: `${number(cache.load_errors)} / ${number(cache.store_errors)}`,
      stale: number(cache.stale),
      entries: number(cache.l1_entries),
      size: bytes(cache.l1_bytes),
      running: number(cache.loads_in_flight),
    });
    find(".bypass", this.root).hidden = settings.bypass !== "true";
    setSentence(find(".advice", this.root), advice(this.name, stats, samples));
    this.#draw(samples.periods(this.name));
    this.#showWriteBehind(cache, settings, state);
    this.#showAudit(cache, settings);
    this.#showCauses(total);
    const lines = Object.entries(settings).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
    setItems(find(".settings", this.root), lines);
  }

  #draw(periods) {
    const bars = periods.filter(({ counts }) => reads(counts) > 0);
    find("svg", this.root).setAttribute("viewBox", `0 0 ${BARS} 1`);
    OUTCOMES.forEach((outcome, at) => {
      const outline = bars.map(({ ago, counts }) => {
        const above = sum(OUTCOMES.slice(at + 1).map((it) => counts[it]));
        return `M${BARS - 1 - ago} ${above / reads(counts)}h.86v${counts[outcome] / reads(counts)}h-.86z`;
      });
      find(`path.${outcome}`, this.root).setAttribute("d", outline.join(""));
    });
  }

  #showWriteBehind(cache, settings, state) {
    const { write_behind_backlog: backlog, write_behind_age: age, write_behind_dead_letters: dead } = cache;
    const group = find(".write-behind", this.root);
    group.hidden = settings.write_behind !== "true" && backlog + dead === 0;
    // These figures come from Redis.
    const marked = (text) => (state === "down" ? `${text} (old)` : text);
    show(group, {
      backlog: marked(number(backlog)),
      waited: backlog ? marked(time(seconds(age))) : NOTHING,
      deadLetters: marked(number(dead)),
    });
    find("[data-show=deadLetters]", group).classList.toggle("bad", dead > 0);
  }

  #showAudit(cache, settings) {
    const line = find(".audit", this.root);
    const hasAudited = cache.audits_same + cache.audits_stale > 0;
    const sentences = [
      hasAudited ? `${auditResult(cache)} since the start.` : !isUnchecked(settings) && "No hit has been audited yet.",
      isUnchecked(settings) &&
        "Staleness is not checked, so a change behind the cache would not show here. To check one hit in 1,000, set `audit = 0.001`.",
    ];
    line.hidden = !hasAudited && settings.bypass === "true";
    line.classList.toggle("bad", cache.audits_stale > 0);
    setSentence(line, sentences.filter(Boolean).join(" "));
  }

  #showCauses(counts) {
    for (const level of ["l1", "l2"]) {
      const all = sum(CAUSES.map((cause) => counts[`${level}_${cause}`]));
      const names = CAUSES.map((cause) => `${level}_${cause}`);
      show(this.root, Object.fromEntries(names.map((name) => [name, percent(counts[name], all, 0)])));
    }
  }
}
