// What the tests add to the inspection page once it has loaded.

// The page asks for the stats again soon after each answer, rather than once a second.
const setRealTimeout = setTimeout;
window.setTimeout = (callback) => setRealTimeout(callback, 40);

// Added to the page's clock, in milliseconds.
window.skipped = 0;
const realNow = performance.now.bind(performance);
performance.now = () => realNow() + skipped;

// How many requests to each endpoint have begun, and how many answers have been read.
window.asked = { stats: 0, explain: 0 };
window.answered = { stats: 0, explain: 0 };
const [realFetch, realJson] = [fetch, Response.prototype.json];
window.fetch = (url, options) => {
  asked[url.split("/").at(-1)] += 1;
  return realFetch(url, options);
};
Response.prototype.json = function () {
  return realJson.call(this).finally(() => (answered[this.url.split("/").at(-1)] += 1));
};

// The text of a live region after each change to it, which is what a screen reader would announce.
window.announced = [];
for (const region of document.querySelectorAll("[role=status], [role=alert], [aria-live]")) {
  const observer = new MutationObserver(() => announced.push(region.textContent.trim()));
  observer.observe(region, { subtree: true, childList: true, characterData: true, attributes: true });
}

window.card = (name) => [...document.querySelectorAll(".cache")].find((it) => it.querySelector("h2").textContent === name);

window.isInView = (selector) => {
  const { top, bottom, left, right, height } = document.querySelector(selector).getBoundingClientRect();
  return height > 0 && top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth;
};

function visibleTexts(root) {
  const [walker, texts] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) texts.push(walker.currentNode);
  return texts.filter((text) => text.data.trim() && text.parentElement.getClientRects().length > 0);
}

// The words that begin on one line and end on another.
window.brokenWords = (selector) =>
  visibleTexts(document.querySelector(selector)).flatMap((text) =>
    [...text.data.matchAll(/\S+/g)].flatMap(({ 0: word, index }) => {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      return new Set([...range.getClientRects()].map((it) => it.top)).size > 1 ? [word] : [];
    }),
  );

// The contrast of each visible text and placeholder with its background, as WCAG 2 defines it.
window.contrasts = () => {
  const luminance = (colour) => {
    // It throws on a translucent colour, whose contrast this could not tell.
    const channels = colour.match(/^rgb\((\d+), (\d+), (\d+)\)$/).slice(1).map((it) => it / 255);
    const [r, g, b] = channels.map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const background = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? background(element.parentElement) : colour;
  };
  const contrast = (element, pseudo) => {
    const both = [getComputedStyle(element, pseudo).color, background(element)].map(luminance);
    return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
  };
  return [
    ...visibleTexts(document.body).map((text) => [text.data, contrast(text.parentElement)]),
    ...[...document.querySelectorAll("input")].map((it) => [it.placeholder, contrast(it, "::placeholder")]),
  ];
};
