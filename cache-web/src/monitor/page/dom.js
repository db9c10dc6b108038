// Writes to the document. Names, keys and tags reach it only as text, never as markup.
//
// What has not changed is left alone. That keeps the focus and the selection, and a screen reader
// quiet.

const find = (selector, root = document) => root.querySelector(selector);
const fromTemplate = (id) => find(`#${id}`).content.firstElementChild.cloneNode(true);

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// For the page's own sentences, where backticks mark code. In a “name” they are the name's own.
function setSentence(target, sentence) {
  const pieces = sentence.split(/(“.*?”|`.*?`)/s);
  const nodes = pieces.map((piece, at) => (at % 2 && piece[0] === "`" ? element("code", piece.slice(1, -1)) : piece));
  const made = element("p", ...nodes);
  if (target.textContent !== made.textContent) target.replaceChildren(...made.childNodes);
}

// Sets the text of each element in `root` whose `data-show` is a name in `texts`.
function show(root, texts) {
  for (const [name, text] of Object.entries(texts)) {
    for (const target of root.querySelectorAll(`[data-show="${name}"]`)) setText(target, text);
  }
}

function setItems(list, texts) {
  while (list.children.length > texts.length) list.lastElementChild.remove();
  texts.forEach((text, at) => setText(list.children[at] ?? list.appendChild(element("li")), text));
}

// Makes `children` the children of `parent`. It moves none that is in place, as that drops its focus.
function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// A key or a tag. One that is too long for a line breaks after a colon, if it can.
function keyElement(key) {
  return element("code", ...key.split(/(?<=:)/).flatMap((part) => [part, element("wbr")]));
}

const separated = (nodes, separator) => nodes.flatMap((node, at) => (at ? [separator, node] : [node]));

// An entry can depend on thousands of others. A list is folded past the first count, and cut at the second.
const [MAX_UNFOLDED, MAX_LISTED] = [5, 1000];

// `render` makes nodes of the items that are listed.
function folded(items, noun, render, maxUnfolded = MAX_UNFOLDED) {
  const listed = render(items.slice(0, MAX_LISTED));
  if (items.length <= maxUnfolded) return listed;
  const more = items.length > MAX_LISTED ? ` and ${number(items.length - MAX_LISTED)} more` : "";
  return [element("details", element("summary", counted(items.length, noun)), ...listed, more)];
}
