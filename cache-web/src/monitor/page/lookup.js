// The form that looks up a key.

const LOOKUP_TIMEOUT = 30_000;
// The value of the choice that lets the operator type a name, for a cache that this instance cannot list.
const OTHER_CACHE = "";

// Gives the `subject` with what `request` gives.
async function explain(subject, authorization) {
  // `fetch` would throw on such a header, which no service could accept.
  if (/[^\t -\xff]/.test(authorization)) return { subject, status: 401 };
  const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
  return { subject, ...(await request("explain", LOOKUP_TIMEOUT, { method: "POST", headers, body: JSON.stringify(subject) })) };
}

// What follows `cache:` or `namespace:cache:` in a key that was pasted whole, or else "".
function withoutPrefix({ cache, key }, namespace) {
  const parts = key.split(":");
  const isPart = (name, at) => {
    try {
      return decodeURIComponent(parts[at]) === name;
    } catch {
      return false;
    }
  };
  const prefix = [[namespace, cache], [cache]].find((names) => names.every(isPart));
  return prefix ? parts.slice(prefix.length).join(":") : "";
}

// A key may itself begin with its cache's name, so it is first taken as typed.
async function explainEitherReading(subject, authorization, namespace) {
  const typed = await explain(subject, authorization);
  const isAbsent = typed.json ? !hasEntry(typed.json) : typed.status === 404;
  const key = isAbsent && withoutPrefix(subject, typed.json?.namespace ?? namespace);
  if (!key) return typed;
  const bare = await explain({ ...subject, key }, authorization);
  return hasEntry(bare.json) || bare.json?.near_keys.length || typed.json?.unknown_form ? bare : typed;
}

class LookupForm {
  #form = find("form");
  #fields = this.#form.elements;
  #options = new Map();
  #examples = new Map();
  #cachectlNamespace = null;
  // Kept in the tab's history, so that it outlasts a reload.
  #chosen = history.state?.cache;
  #latestSubject = null;

  constructor() {
    this.#fields.cache.addEventListener("change", () => this.#choose());
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#choose();
      this.#lookUp(this.#chosen === OTHER_CACHE ? this.#fields.other.value : this.#chosen);
    });
    find("#to-explain").addEventListener("click", () => this.#fields.cache.focus());
    find("#answer").addEventListener("click", ({ target }) => {
      if (!target.matches("#near-keys button")) return;
      this.#fields.key.value = target.value;
      this.#fields.key.focus();
      this.#lookUp(this.#latestSubject.cache);
    });
  }

  update(stats) {
    find("#explain").hidden = find("#to-explain").hidden = !stats.can_explain;
    this.#examples = new Map(Object.entries(stats.example_keys));
    this.#cachectlNamespace = stats.cachectl_namespace;
    // The chosen cache stays in the list while an instance that has restarted has yet to use it.
    const shown = this.#chosen ?? (this.#fields.cache.value || Object.keys(stats.caches)[0]);
    const known = new Set([...this.#examples.keys(), ...stats.unused, shown ?? OTHER_CACHE]);
    const names = [...[...known].filter((name) => name !== OTHER_CACHE).sort(), OTHER_CACHE];
    const option = (name) => this.#options.get(name) ?? new Option(name || "Another cache…", name);
    this.#options = new Map(names.map((name) => [name, option(name)]));
    const isListed = (name, at) => this.#fields.cache.options[at]?.value === name;
    if (names.length !== this.#fields.cache.length || !names.every(isListed)) {
      setChildren(this.#fields.cache, [...this.#options.values()]);
      this.#fields.cache.value = shown ?? names[0];
    }
    this.#showExample();
  }

  #choose() {
    this.#chosen = this.#fields.cache.value;
    history.replaceState({ cache: this.#chosen }, "");
    this.#showExample();
  }

  #showExample() {
    const isOther = this.#fields.cache.value === OTHER_CACHE;
    this.#fields.other.disabled = this.#fields.other.parentElement.hidden = !isOther;
    const examples = this.#examples.get(this.#fields.cache.value) ?? [];
    this.#fields.key.placeholder = examples[0] ?? "";
    const rule = "Write the key as in Redis, with or without the namespace and the cache's name.";
    setSentence(find("#key-form"), `${rule} ${keysLookLike(examples)}`.trim());
  }

  async #lookUp(cache) {
    const typed = { cache, key: this.#fields.key.value.trim() };
    const authorization = this.#fields.authorization.value.trim();
    this.#latestSubject = typed;
    showLookup(typed, {});

    const { subject, json, status } = await explainEitherReading(typed, authorization, this.#cachectlNamespace);
    if (typed !== this.#latestSubject) return;

    if (json) showExplanation(subject, json, this.#examples.get(subject.cache) ?? [], this.#cachectlNamespace);
    else showLookup(subject, { problem: whatToDo(status, authorization !== "") });
    this.#fields.authorization.ariaInvalid = String(isRefusal(status));
    find("#result").scrollIntoView({ block: "nearest" });
  }
}
