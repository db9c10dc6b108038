// The commands under a lookup's answer, which evict the entry or what it was made from.

// cache-sqlx gives an entry such a tag for each row and condition that it has read.
const isSqlTag = (tag) => tag.startsWith("sql:");

const ofBothLevels = ({ l1, l2 }, list) => [...new Set([l1, l2].flatMap((entry) => entry?.[list] ?? []))];

// Without an entry, Redis may have no trace of the cache, and `cachectl` would take it for a typo.
const FORCED_EVICT = ["evict", "--force"];

function commandGroup(purpose, rows) {
  const line = element("p", purpose);
  line.className = "quiet";
  return element("div", line, ...rows);
}

function evictCommands(namespace, { cache, key }, explanation) {
  const { l1, l2 } = explanation;
  const row = (action, operands) => commandRow(namespace, action, operands);
  const group = (purpose, items, noun, toRow) =>
    items.length ? [commandGroup(purpose, folded(items, noun, (listed) => [element("ul", ...listed.map(toRow))]))] : [];
  // An input begins with its cache's name, as Redis shows that.
  const inputRow = (input) => row(FORCED_EVICT, input.split(/:(.*)/, 2).map(quoted));
  const inputs = ofBothLevels(explanation, "depends_on");
  const cachesOfManyInputs = inputs.length > MAX_UNFOLDED ? [...new Set(inputs.map((input) => input.split(":")[0]))] : [];

  const [purpose, actions] = l2
    ? ["To see it in Redis, or to evict it on every instance:", [["explain"], ["evict"]]]
    : [l1 ? "To evict it on every instance:" : "Only if another instance has this key in its L1, this evicts it there:", [FORCED_EVICT]];
  return [
    ...group(purpose, actions, "command", (action) => row(action, [quotedName(cache), quoted(key)])),
    ...group(
      "If an input is wrong, the same value would be made from it again. Evict that input, which evicts this entry too:",
      inputs,
      "input",
      inputRow,
    ),
    ...group(
      "If you cannot tell which input, clear its whole cache. The origin then has to load every key of it again:",
      cachesOfManyInputs,
      "cache",
      (name) => row(["clear", "--force"], [quoted(name)]),
    ),
    ...group(
      "To evict every entry that has one of its tags:",
      ofBothLevels(explanation, "tags").filter((tag) => !isSqlTag(tag)),
      "tag",
      (tag) => row(["evict-tag"], [quoted(tag)]),
    ),
  ];
}

// `cachectl` needs the Redis that this lookup could not ask. On Cluster, that may be one shard.
const isOutOfReach = ({ l2_status: status }) => status === "unanswered" || status === "invalidation_queued";

function showCommands(subject, explanation, namespace) {
  const canWork = namespace !== null && !isOutOfReach(explanation);
  find("#commands").replaceChildren(...(canWork ? evictCommands(namespace, subject, explanation) : []));
}

// An outage can begin or end while an answer is on the page.
function hideCommandsInOutage(stats) {
  find("#commands").hidden = usableNamespace(stats) === null;
}
