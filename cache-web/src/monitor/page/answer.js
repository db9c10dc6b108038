// The answer to a lookup: what each level has for the key, or why there is no answer.

// What the L2 row says without an entry, by `l2_status`.
const WITHOUT_L2_ENTRY = {
  unanswered: "Redis did not answer, so it may or may not have this key.",
  invalidation_queued: "Not asked: this instance has yet to deliver an invalidation of this key to Redis.",
  off: "Not used: the cache has `l2 = false`.",
  no_store: "Not used: this instance has no store.",
};

// An entry can depend on thousands of others. A list is folded past the first count, and cut at the second.
const [MAX_UNFOLDED, MAX_LISTED] = [5, 200];

const hasEntry = (explanation) => Boolean(explanation?.l1 || explanation?.l2);

function keyList(keys, noun) {
  if (keys.length === 0) return [NOTHING];
  const listed = separated(keys.slice(0, MAX_LISTED).map(keyElement), ", ");
  if (keys.length <= MAX_UNFOLDED) return listed;
  const more = keys.length > MAX_LISTED ? ` and ${number(keys.length - MAX_LISTED)} more` : "";
  return [element("details", element("summary", counted(keys.length, noun)), ...listed, more)];
}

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
  find("[data-show=tags]", row).append(...keyList(entry.tags, "tag"));
  find("[data-show=dependsOn]", row).append(...keyList(entry.depends_on, "input"));
  return row;
}

// What is wrong with the key, or "" if it may be a real one.
function keyHint(key, explanation, examples) {
  if (hasEntry(explanation)) return "";
  if (key === "") return "The key is empty. Empty text is written as `~`.";
  if (explanation.l2_status === "impossible_key") {
    return "No key is written like this. In text, escape all but letters, digits and `-_.@+/`, as in `a%20b` for “a b”. A key of over 256 characters is shortened: take it from Redis.";
  }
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
  if (status === 404) return "This instance does not use that cache, or no longer explains keys. It may have restarted: choose a cache again.";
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
  find("#commands").hidden = true;
}

function showExplanation(subject, explanation, examples) {
  const rows = [levelRow("L1", explanation.l1), levelRow("L2", explanation.l2, WITHOUT_L2_ENTRY[explanation.l2_status])];
  const hint = keyHint(subject.key, explanation, examples);
  showLookup(subject, { rows, hint });
  // A command for such a key would do nothing, and could put a raw secret into a shell's history.
  if (hint === "") showCommands(subject, explanation);
}
