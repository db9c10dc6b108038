// The `cachectl` commands that the page offers, to paste into a POSIX shell.

const quoted = (word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const looksLikeOption = (word) => /^'?-/.test(word);
// `cachectl` also takes a name as Redis shows it, so it would read a bare `%` as an escape.
const quotedName = (name) => quoted(name.replaceAll("%", "%25"));

// The namespace to give `cachectl`, or `null` while no command could work.
const usableNamespace = (stats) => (stats.health.state === "down" ? null : stats.cachectl_namespace);

// `action` is the command's name, followed by its own options. `operands` are quoted.
function commandWords(namespace, action, operands) {
  const option = looksLikeOption(namespace) ? [`--namespace=${quotedName(namespace)}`] : ["--namespace", quotedName(namespace)];
  return ["cachectl", ...option, ...action, ...(operands.some(looksLikeOption) ? ["--"] : []), ...operands];
}

function commandRow(namespace, action, operands) {
  const row = fromTemplate("command");
  const [line, button] = [find("code", row), find("button", row)];
  // With an element for each word, a line does not break at a hyphen.
  line.append(...separated(commandWords(namespace, action, operands).map((word) => element("span", word)), " "));
  button.ariaLabel = `Copy the ${action[0]} command`;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(line);
    // `navigator.clipboard` needs HTTPS, which an internal port often lacks.
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
  button.addEventListener("blur", () => setText(button, "Copy"));
  return row;
}
