// Names, keys and tags reach the document only through `textContent`, never as markup.

const PERIOD = 1000;
const BARS = 60;
const LEVELS = ["l1", "l2", "origin"];
const NOTHING = "–";

const find = (selector, root = document) => root.querySelector(selector);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const seconds = ({ secs, nanos }) => secs + nanos / 1e9;
const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
const percent = (part, whole) => (whole ? `${number((100 * part) / whole, 1)}%` : NOTHING);

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${number(value / size, 1)} ${unit}`;
}
const time = (value) =>
  scaled(value, [[1e-6, "µs"], [1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);
const bytes = (value) => scaled(value, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function show(root, texts) {
  for (const [name, text] of Object.entries(texts)) {
    const target = find(`[data-show="${name}"]`, root);
    if (target.textContent !== text) target.textContent = text;
  }
}

// Leaves an unchanged list alone, so that text which the user has selected in it stays selected.
function list(parent, name, texts) {
  const shown = [...parent.children].map((child) => child.textContent);
  if (JSON.stringify(shown) === JSON.stringify(texts)) return;
  parent.replaceChildren(...texts.map((text) => element(name, text)));
}

// Interpolated within a bucket, as Prometheus does.
function quantile({ count, buckets }, share) {
  let [bound, below] = [0, 0];
  for (const bucket of buckets) {
    const upTo = seconds(bucket.up_to);
    if (bucket.count >= share * count) {
      return time(bound + ((upTo - bound) * (share * count - below)) / (bucket.count - below));
    }
    [bound, below] = [upTo, bucket.count];
  }
  return `> ${time(bound)}`;
}
const latency = (it) => (it.count ? `${quantile(it, 0.5)} / ${quantile(it, 0.99)}` : NOTHING);

const byLevel = (cache) => [cache.l1_hits, cache.l2_hits, cache.misses];
const hits = (cache) => cache.l1_hits + cache.l2_hits;

// The origin time saved: the reads that needed no load, times the mean load time of a key. It is
// unknown until this instance has loaded something. The mean is by key, since a batch loads many.
function saved(cache) {
  const { count, sum: total } = cache.load_latency;
  const keys = Math.max(count, cache.misses - cache.joined);
  return count ? ((hits(cache) + cache.joined) * seconds(total)) / keys : 0;
}
const saving = (value) => (value ? time(value) : NOTHING);

class Card {
  root = find("#card").content.firstElementChild.cloneNode(true);
  counts = null;
  bars = [];

  // Gives the number of reads since the last update.
  update(name, cache, settings, slot) {
    const counts = byLevel(cache);
    const reads = sum(counts);
    const restarted = this.counts?.some((count, level) => count > counts[level]);
    const recent = counts.map((count, level) => count - (restarted ? 0 : (this.counts ?? counts)[level]));
    this.counts = counts;
    this.bars = [...this.bars.filter((bar) => bar.slot > slot - BARS), { slot, recent }];
    this.draw(slot);
    show(this.root, {
      name,
      ...Object.fromEntries(LEVELS.map((level, at) => [level, percent(counts[at], reads)])),
      hitRate: percent(hits(cache), reads),
      reads: number(reads),
      saved: saving(saved(cache)),
      load: latency(cache.load_latency),
      store: latency(cache.store_latency),
      size: `${number(cache.l1_entries)} · ${bytes(cache.l1_bytes)}`,
      loads: [cache.loads, cache.loads_in_flight, cache.joined].map((it) => number(it)).join(" / "),
      errors: `${number(cache.load_errors)} / ${number(cache.store_errors)}`,
      late: `${number(cache.stale)} / ${number(cache.write_behind_backlog)}`,
    });
    const lines = Object.entries(settings ?? {}).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
    list(find(".settings", this.root), "li", lines);
    return sum(recent);
  }

  draw(now) {
    find("svg", this.root).setAttribute("viewBox", `0 0 ${BARS} 1`);
    const bars = this.bars.filter((bar) => sum(bar.recent));
    LEVELS.forEach((level, at) => {
      const outline = bars.map(({ slot, recent }) => {
        const [top, height] = [sum(recent.slice(at + 1)), recent[at]].map((it) => it / sum(recent));
        return `M${BARS - 1 - (now - slot)} ${top}h.86v${height}h-.86z`;
      });
      find(`path.${level}`, this.root).setAttribute("d", outline.join(""));
    });
  }
}

const cards = new Map();
let updated = null;

function update(stats) {
  const now = performance.now();
  const caches = Object.entries(stats.caches);
  const names = caches.map(([name]) => name);
  if (JSON.stringify(names) !== JSON.stringify([...cards.keys()])) rebuildCards(names);

  const slot = Math.floor(now / PERIOD);
  const recent = caches.map(([name, cache]) => cards.get(name).update(name, cache, stats.settings[name], slot));
  const total = (of) => sum(caches.map(([, cache]) => of(cache)));
  show(find("#totals"), {
    hitRate: percent(total(hits), total((cache) => sum(byLevel(cache)))),
    pace: updated === null ? NOTHING : number((1000 * sum(recent)) / (now - updated)),
    saved: saving(total(saved)),
    bytes: bytes(total((cache) => cache.l1_bytes)),
  });
  updated = now;

  const { state, backlog, gaps, warmups } = stats.health;
  showState(state);
  find("#instance").textContent = `Queued invalidations: ${number(backlog)} · Gaps: ${number(gaps)}`;
  list(find("#warnings"), "li", [
    ...warmups.filter((it) => it.state !== "complete").map((it) => `A warm-up is ${it.state}, after ${number(it.keys)} keys.`),
    ...stats.unused.map((name) => `The config names the cache “${name}”, which no code has used yet.`),
    ...caches.filter(([, it]) => it.key_conflict).map(([name]) => `Two functions share “${name}” and state no key.`),
  ]);
  find("#empty").hidden = names.length > 0;
  find("#explain").hidden = !stats.can_explain;
}

function rebuildCards(names) {
  const known = new Map(cards);
  cards.clear();
  for (const name of names) cards.set(name, known.get(name) ?? new Card());
  find("#caches").replaceChildren(...[...cards.values()].map((card) => card.root));
  const select = find("select");
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function showState(state) {
  Object.assign(find("#state"), { textContent: state }).dataset.state = state;
}

async function fetchJson(endpoint, options) {
  // Built from the origin and path only, since `fetch` refuses a URL that holds credentials.
  const url = `${location.origin}${location.pathname}/${endpoint}`;
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
  return response.json();
}

async function poll() {
  try {
    update(await fetchJson("stats"));
  } catch {
    showState("unreachable");
  }
  setTimeout(poll, 1.1 * PERIOD - (performance.now() % PERIOD));
}

// An entry can depend on thousands of others.
function some(names, shown = 20) {
  const more = names.length > shown ? ` and ${names.length - shown} more` : "";
  return names.slice(0, shown).join(", ") + more;
}

function explanationRow(level, it) {
  let cells = ["none", "", "", "", "", ""];
  if (it) {
    const fresh = seconds(it.fresh_for);
    const kind = it.negative ? "negative" : "value";
    cells = [kind, time(seconds(it.age)), fresh ? time(fresh) : "stale", bytes(it.size), it.tags.join(", "), some(it.depends_on)];
  }
  const row = document.createElement("tr");
  list(row, "td", [level, ...cells]);
  return row;
}

find("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { cache, key, authorization } = Object.fromEntries(new FormData(event.target));
  const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
  find("table").hidden = true;
  find("#refusal").textContent = "";
  try {
    const { l1, l2 } = await fetchJson("explain", { method: "POST", headers, body: JSON.stringify({ cache, key }) });
    find("tbody").replaceChildren(explanationRow("L1", l1), explanationRow("L2", l2));
    find("table").hidden = false;
  } catch (error) {
    find("#refusal").textContent = error.message;
  }
});

poll();
