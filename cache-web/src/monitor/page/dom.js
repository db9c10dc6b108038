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

// For the page's own sentences, where backticks mark code.
function setSentence(target, sentence) {
  const pieces = sentence.split("`");
  if (target.textContent === pieces.join("")) return;
  target.replaceChildren(...pieces.map((piece, at) => (at % 2 ? element("code", piece) : piece)));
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
