// Numbers, times and sizes as text, and back.

const NOTHING = "–";

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const seconds = ({ secs, nanos }) => secs + nanos / 1e9;
const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
const percent = (part, whole, digits = 1) => (whole ? `${number((100 * part) / whole, digits)}%` : NOTHING);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const timeOfDay = (date) => date.toLocaleTimeString("en-GB");

const TIME_UNITS = [[1e-6, "µs"], [1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]];
const SIZE_UNITS = [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"], [2 ** 40, "TiB"]];

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${number(value / size, value < 100 * size ? 1 : 0)} ${unit}`;
}
const time = (value) => scaled(value, TIME_UNITS);
const bytes = (value) => scaled(value, SIZE_UNITS);

const SECONDS_IN = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600, day: 86400, month: 2630016, year: 31557600 };

// A setting such as "1h 30m" or "7days", in seconds.
function parseTime(text) {
  const terms = [...text.matchAll(/(\d+)(day|month|year|[nmu]s|[smh])/g)];
  return sum(terms.map(([, count, unit]) => count * SECONDS_IN[unit]));
}

// A setting such as "64.0 MiB" or "1000", in bytes.
function parseSize(text) {
  const [size] = SIZE_UNITS.findLast(([, unit]) => text.endsWith(unit)) ?? [1];
  return parseFloat(text) * size;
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
