// Fetches the stats every second, and hands them to each part of the page.

// A service that hangs must not leave figures that look live for long.
const STATS_TIMEOUT = 5000;

const samples = new Samples();
const lookupForm = new LookupForm();
let cards = new Map();
let updatedAt = null;

function update(stats) {
  const caches = Object.entries(stats.caches);
  const { state, backlog, gaps } = stats.health;
  samples.add(performance.now(), caches);
  updatedAt = new Date();

  cards = new Map(caches.map(([name]) => [name, cards.get(name) ?? new Card(name)]));
  for (const card of cards.values()) card.update(stats, samples);
  setChildren(find("#caches"), [...cards.values()].map((card) => card.root));
  find("#empty").hidden = caches.length > 0;

  showTotals(caches);
  const allWarnings = warnings(stats, samples);
  showState(state, allWarnings.flatMap((it) => it.alarm ?? []));
  showWarnings(allWarnings);
  showUnchecked(stats);
  setText(find("#instance"), `Queued invalidations: ${number(backlog)} · Times L1 was dropped in case it missed one: ${number(gaps)}`);
  hideCommandsInOutage(stats);
  lookupForm.update(stats);
  labelFigures({ span: samples.span, now: "now", oldSince: "" });
}

function showTotals(caches) {
  const hitRate = (counts) => percent(sum(counts.map(hits)), sum(counts.map(reads)));
  const pace = samples.readsPerSecond;
  show(find("#totals"), {
    recentHitRate: hitRate(caches.map(([name]) => samples.recent(name))),
    hitRate: hitRate(caches.map(([name]) => samples.total(name))),
    pace: pace === null ? NOTHING : number(pace),
    saved: saving(sum(caches.map(([, cache]) => saved(cache)))),
    bytes: bytes(sum(caches.map(([, cache]) => cache.l1_bytes))),
  });
}

function labelFigures(labels) {
  show(document, labels);
  document.body.classList.toggle("old", labels.oldSince !== "");
}

async function poll() {
  const { json: stats, status } = await request("stats", STATS_TIMEOUT);
  setTimeout(poll, 1.1 * PERIOD - (performance.now() % PERIOD));
  if (stats) return update(stats);
  samples.forget();
  showUnreachable(status, updatedAt);
  if (updatedAt) labelFigures({ now: `at ${timeOfDay(updatedAt)}`, oldSince: `old, from ${timeOfDay(updatedAt)}` });
}

poll();
