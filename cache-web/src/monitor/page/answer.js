// The answer to a lookup: what each level has for the key, or why there is no answer.

// What the L2 row says without an entry, by `l2_status`.
const WITHOUT_L2_ENTRY = {
  unanswered: "Redis did not answer, so it may or may not have this key.",
  invalidation_queued: "Not asked: this instance has yet to deliver an invalidation of this key to Redis.",
  off: "Not used: the cache has `l2 = false`.",
  no_store: "Not used: this instance has no store.",
};

const EXACT_MATCH = "Keys match exactly, in upper and lower case too.";

const hasEntry = (explanation) => Boolean(explanation?.l1 || explanation?.l2);

const keyList = (keys, noun, maxUnfolded) => folded(keys, noun, (listed) => separated(listed.map(keyElement), ", "), maxUnfolded);

function freshness(entry) {
  if (seconds(entry.fresh_for) > 0) return `fresh for ${time(seconds(entry.fresh_for))}`;
  return entry.past_l1_ttl ? "stale in L1, since l1_ttl has passed" : "stale";
}

function levelRow(name, entry, otherwise = "No entry.") {
  const row = fromTemplate("level");
  show(row, { level: name });
  find(entry ? "p" : "dl", row).remove();
  if (!entry) {
    setSentence(find("p", row), otherwise);
    return row;
  }
  show(row, {
    kind: entry.negative ? "“not found”" : "value",
    age: time(seconds(entry.age)),
    freshness: freshness(entry),
    size: bytes(entry.size),
  });
  const fill = (name, nodes) => find(`[data-show=${name}]`, row).append(...(nodes.length ? nodes : [NOTHING]));
  const [sqlTags, ownTags] = [entry.tags.filter(isSqlTag), entry.tags.filter((tag) => !isSqlTag(tag))];
  fill("tags", [...keyList(ownTags, "tag"), ...keyList(sqlTags, "SQL tag", 0)]);
  fill("dependsOn", keyList(entry.depends_on, "input"));
  return row;
}

// What is wrong with the key, or "" if it may be a real one.
function keyHint(key, explanation, examples) {
  if (hasEntry(explanation)) return "";
  if (key === "") return "The key is empty. Empty text is written as `~`.";
  if (explanation.l2_status === "impossible_key") {
    return "No key is written like this. In text, escape all but letters, digits and `-_.@+/`, as in `a%20b` for “a b”. A key of over 256 characters is shortened: take it from Redis.";
  }
  if (explanation.near_keys.length > 0) return `${EXACT_MATCH} These near keys are cached:`;
  if (explanation.unknown_form) {
    const mayBeText = (part, at) => /^-?\d+$/.test(part) && examples.some((it) => it.split(":")[at] === "text");
    const note = key.split(":").some(mayBeText) ? " Text that is all digits is written as `~7`." : "";
    return `No read on this instance has used a key of that form. ${keysLookLike(examples)}${note}`.trim();
  }
  // An example such as `()` has nothing that is made up.
  const isExample = examples.includes(key) && /text|123|Variant|hash|field|a,b/.test(key);
  return isExample ? "That is the made-up example: put your own values in its place." : "";
}

const keysLookLike = (examples) =>
  examples.length ? `Keys of this cache look like ${examples.map((it) => `\`${it}\``).join(" or ")}.` : "";

function whatToDo(status, hasCredentials) {
  if (isRefusal(status)) {
    const cause = hasCredentials ? "These credentials were refused for this key." : "This lookup needs credentials.";
    return `${cause} Enter the whole Authorization header, such as \`Bearer\`, a space and an operator's token. The service's \`explain_if\` decides who may look.`;
  }
  if (status === 404) return "This instance knows no cache of that name, and found no such entry in Redis. Check the name and the key: both must match exactly.";
  if (status === 0) return "The service did not answer. Check that it runs, and try again.";
  return `The service answered with status ${status}. Check the key's length and the service's log, and try again.`;
}

// Replaces the last answer. Without `rows` or a `problem`, it says that the lookup is under way.
function showLookup({ cache, key }, { rows = [], hint = "", problem = "" }) {
  const isDone = rows.length > 0 || problem !== "";
  const when = isDone ? `, at ${timeOfDay(new Date())}` : ": looking…";
  const [heading, note] = [element("h3", keyElement(key), " in ", element("code", cache), when), element("p")];
  note.className = problem ? "note bad" : "note";
  setSentence(note, problem || hint);
  find("#answer").ariaBusy = String(!isDone);
  find("#answer").replaceChildren(heading, note, ...rows);
  find("#commands").replaceChildren();
}

// The tables and conditions that the entry's queries have read, as the core words them.
function sqlDependencies(sentences) {
  if (sentences.length === 0) return [];
  const list = (listed) => [element("ul", ...listed.map((sentence) => element("li", sentence)))];
  const heading = element("h4", "What it depends on in the database");
  return [Object.assign(element("section", heading, ...folded(sentences, "condition", list, 20)), { id: "sql" })];
}

// The form looks up the key of a button that is clicked.
function nearKeyList(keys) {
  const button = (key) => Object.assign(element("button", key), { type: "button", className: "plain", value: key });
  return Object.assign(element("p", ...separated(keys.map(button), " ")), { id: "near-keys" });
}

function showExplanation(subject, explanation, examples, namespace) {
  const rows = [
    nearKeyList(explanation.near_keys),
    levelRow("L1", explanation.l1),
    levelRow("L2", explanation.l2, WITHOUT_L2_ENTRY[explanation.l2_status]),
    ...sqlDependencies(ofBothLevels(explanation, "depends_on_rows")),
  ];
  const mistake = keyHint(subject.key, explanation, examples);
  const otherwise = hasEntry(explanation) ? "" : `${EXACT_MATCH} No near key was found either.`;
  showLookup(subject, { rows, hint: mistake || otherwise });
  // A command for a mistaken key would do nothing, and could put a raw secret into a shell's history.
  // Without an L2, a key that only has near ones here may well be in another instance's L1.
  const mayBeElsewhere = explanation.l2_status === "off" && !explanation.unknown_form && explanation.near_keys.length > 0;
  if (mistake === "" || mayBeElsewhere) showCommands(subject, explanation, namespace);
}
