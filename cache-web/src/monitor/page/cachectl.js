// The `cachectl` commands that the page offers, to paste into a POSIX shell.

const quoted = (word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const looksLikeOption = (word) => word.startsWith("-");
// `cachectl` also takes a name as Redis shows it, so it would read a bare `%` as an escape.
const quotedName = (name) => quoted(name.replaceAll("%", "%25"));
const endOfOptions = (...words) => (words.some(looksLikeOption) ? ["--"] : []);

const deadLettersCommand = (cache) => ["cachectl dead-letters list", ...endOfOptions(cache), quotedName(cache)].join(" ");

// `action` is the command's name, followed by its own options.
function commandWords(action, namespace, cache, key) {
  const option = looksLikeOption(namespace) ? [`--namespace=${quotedName(namespace)}`] : ["--namespace", quotedName(namespace)];
  return ["cachectl", ...option, ...action, ...endOfOptions(cache, key), quotedName(cache), quoted(key)];
}

function commandRow(action, namespace, cache, key) {
  const row = fromTemplate("command");
  const [line, button] = [find("code", row), find("button", row)];
  // With an element for each word, a line does not break at a hyphen.
  line.append(...separated(commandWords(action, namespace, cache, key).map((word) => element("span", word)), " "));
  button.ariaLabel = `Copy the ${action[0]} command`;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(line);
    // `navigator.clipboard` needs HTTPS, which an internal port often lacks.
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
  button.addEventListener("blur", () => setText(button, "Copy"));
  return row;
}

function showCommands({ cache, key }, { namespace, l2, l2_status: status }) {
  if (namespace === null || status === "no_store") return;
  // Without an entry, Redis may have no trace of the cache, and `cachectl` would take it for a typo.
  const evict = l2 ? ["evict"] : ["evict", "--force"];
  const [actions, purpose] = status === "off" ? [[evict], "To evict it"] : [[["explain"], evict], "To see it in Redis, or to evict it"];
  show(find("#commands"), { purpose });
  find("#commands ul").replaceChildren(...actions.map((action) => commandRow(action, namespace, cache, key)));
  find("#commands").hidden = false;
}
