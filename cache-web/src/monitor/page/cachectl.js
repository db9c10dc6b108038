// The `cachectl` commands for a key, to paste into a POSIX shell.

const quoted = (word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const looksLikeOption = (word) => word.startsWith("-");
// `cachectl` also takes a name as Redis shows it, so it would read a bare `%` as an escape.
const quotedName = (name) => quoted(name.replaceAll("%", "%25"));

function commandWords(action, namespace, cache, key) {
  const option = looksLikeOption(namespace) ? [`--namespace=${quotedName(namespace)}`] : ["--namespace", quotedName(namespace)];
  const endOfOptions = [cache, key].some(looksLikeOption) ? ["--"] : [];
  return ["cachectl", ...option, action, ...endOfOptions, quotedName(cache), quoted(key)];
}

function commandRow(action, namespace, cache, key) {
  const row = fromTemplate("command");
  const [line, button] = [find("code", row), find("button", row)];
  // With an element for each word, a line does not break at a hyphen.
  line.append(...separated(commandWords(action, namespace, cache, key).map((word) => element("span", word)), " "));
  button.ariaLabel = `Copy the ${action} command`;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(line);
    // `navigator.clipboard` needs HTTPS, which an internal port often lacks.
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
  button.addEventListener("blur", () => setText(button, "Copy"));
  return row;
}

function showCommands({ cache, key }, { namespace, l2_status: status }) {
  const canReachKey = namespace !== null && status !== "no_store" && status !== "impossible_key";
  const actions = canReachKey ? ["explain", "evict"] : [];
  find("#commands ul").replaceChildren(...actions.map((action) => commandRow(action, namespace, cache, key)));
  find("#commands").hidden = !canReachKey;
}
