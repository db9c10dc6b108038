// The form that looks up a key.

const LOOKUP_TIMEOUT = 30_000;

class LookupForm {
  #form = find("form");
  #fields = this.#form.elements;
  #options = new Map();
  #examples = new Map();
  // Kept in the tab's history, so that it outlasts a reload.
  #chosen = history.state?.cache;
  #latestSubject = null;

  constructor() {
    this.#fields.cache.addEventListener("change", () => this.#choose());
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#choose();
      this.#lookUp();
    });
    find("#to-explain").addEventListener("click", () => this.#fields.cache.focus());
  }

  update(stats) {
    find("#explain").hidden = find("#to-explain").hidden = !stats.can_explain;
    this.#examples = new Map(Object.entries(stats.example_keys));
    // The chosen cache stays in the list while an instance that has restarted has yet to use it.
    const shown = this.#chosen ?? this.#fields.cache.selectedOptions[0]?.value;
    const names = [...new Set([...Object.keys(stats.caches), shown ?? []].flat())].sort();
    this.#options = new Map(names.map((name) => [name, this.#options.get(name) ?? new Option(name, name)]));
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
    const examples = this.#examples.get(this.#fields.cache.value) ?? [];
    this.#fields.key.placeholder = examples[0] ?? "";
    const rule = "Write the key as in Redis, without the namespace and the cache's name.";
    setSentence(find("#key-form"), `${rule} ${keysLookLike(examples)}`.trim());
  }

  async #lookUp() {
    const subject = { cache: this.#chosen, key: this.#fields.key.value.trim() };
    const authorization = this.#fields.authorization.value.trim();
    this.#latestSubject = subject;
    showLookup(subject, {});

    const headers = { "content-type": "application/json", ...(authorization && { authorization }) };
    // `fetch` would throw on such a header, which no service could accept.
    const { json, status } = /[^\t -\xff]/.test(authorization)
      ? { status: 401 }
      : await request("explain", LOOKUP_TIMEOUT, { method: "POST", headers, body: JSON.stringify(subject) });
    if (subject !== this.#latestSubject) return;

    if (json) showExplanation(subject, json, this.#examples.get(subject.cache) ?? []);
    else showLookup(subject, { problem: whatToDo(status, authorization !== "") });
    this.#fields.authorization.ariaInvalid = String(isRefusal(status));
    find("#result").scrollIntoView({ block: "nearest" });
  }
}
