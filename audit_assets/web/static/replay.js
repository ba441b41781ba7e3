// The tree of a session, and the chosen step beside it. The server draws each step, with its text escaped.

const tree = document.querySelector("[role=tree]");
const pane = document.querySelector("#pane");
const [filter, plumbing, troubles] = ["filter", "plumbing", "troubles"].map((name) => document.querySelector(`#show-${name}`));
const items = [...tree.querySelectorAll("[role=treeitem]")];
const parents = new Map();
let loading;

const levelOf = (item) => Number(item.getAttribute("aria-level"));
const chosen = () => tree.querySelector("[aria-selected=true]");
const isFolded = (item) => item.getAttribute("aria-expanded") === "false";
const ancestorsOf = (item) => (parents.get(item) ? [parents.get(item), ...ancestorsOf(parents.get(item))] : []);

const path = [];
for (const item of items) {
  while (path.length && levelOf(path.at(-1)) >= levelOf(item)) path.pop();
  parents.set(item, path.at(-1));
  // Only a step with something to show below it folds. A subagent starts folded.
  for (const above of item.matches(".plumbing") ? [] : path) above.setAttribute("aria-expanded", !above.matches(".starts"));
  path.push(item);
}

function refresh() {
  const wanted = filter.value.trim().toLowerCase();
  const isFiltered = wanted || troubles.checked;
  const below = new Map();
  for (const item of items) {
    const { depth, isCovered } = below.get(parents.get(item)) ?? { depth: 0, isCovered: false };
    const isLeftOut = item.matches(".plumbing") && !plumbing.checked && item !== chosen();
    item.hidden = isFiltered
      ? !item.textContent.toLowerCase().includes(wanted) || (troubles.checked && !item.matches(".trouble"))
      : isLeftOut || isCovered;
    item.style.setProperty("--depth", Math.min(depth, 12));
    below.set(item, { depth: depth + !isLeftOut, isCovered: isCovered || (!isLeftOut && isFolded(item)) });
  }
  const stop = chosen()?.hidden === false ? chosen() : items.find((item) => !item.hidden);
  for (const item of items) item.tabIndex = item === stop ? 0 : -1;
  document.querySelector("#none-shown").hidden = Boolean(stop);
}

function fold(item, isOpen) {
  if (item.hasAttribute("aria-expanded")) item.setAttribute("aria-expanded", isOpen);
}

// Scrolls a box, and not the page around it.
function reveal(box, inner) {
  const [outer, own] = [box.getBoundingClientRect(), inner.getBoundingClientRect()];
  if (own.top < outer.top || own.bottom > outer.bottom) box.scrollTop += own.top - outer.top - outer.height / 3;
}

function mark(item) {
  chosen()?.setAttribute("aria-selected", false);
  item.setAttribute("aria-selected", true);
  for (const above of ancestorsOf(item)) fold(above, true);
  refresh();
  reveal(tree, item);
}

async function choose(item) {
  mark(item);
  const url = new URL(location);
  url.searchParams.set("step", item.dataset.seq);
  url.hash = item.id;
  history.replaceState(null, "", url);
  loading?.abort();
  const { signal } = (loading = new AbortController());
  pane.setAttribute("aria-busy", true);
  // A key that is held down passes over many steps.
  await new Promise((resolve) => setTimeout(resolve, 60));
  try {
    const response = await fetch(`/step${url.search}`, { signal });
    if (!response.ok) throw new Error(response.statusText);
    pane.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.children);
    pane.scrollTop = 0;
    highlight();
  } catch (error) {
    if (signal.aborted) return;
    pane.textContent = `Step ${item.dataset.seq} could not be loaded (${error.message}). Reload the page.`;
  }
  pane.removeAttribute("aria-busy");
}

function highlight() {
  const words = (new URL(location).searchParams.get("text") ?? "").trim().replace(/^["“](.+)["”]$/, "$1").split(/\s+/);
  if (!words[0]) return;
  const phrase = new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+"), "gi");
  for (const passage of pane.querySelectorAll(".text:not(.start)")) {
    const [walker, nodes] = [document.createTreeWalker(passage, NodeFilter.SHOW_TEXT), []];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    for (const node of nodes) {
      for (const hit of [...node.data.matchAll(phrase)].reverse()) {
        const range = new Range();
        range.setStart(node, hit.index);
        range.setEnd(node, hit.index + hit[0].length);
        range.surroundContents(document.createElement("mark"));
      }
    }
  }
  const first = pane.querySelector("mark");
  for (let box = first?.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  if (first) reveal(pane, first);
}

function itemAt(address) {
  const [url, here] = [new URL(address, location), new URL(location)];
  const isHere = url.pathname === "/session" && url.searchParams.get("id") === tree.dataset.session;
  const isSameView = (url.searchParams.get("view") ?? "tree") === (here.searchParams.get("view") ?? "tree");
  return isHere && isSameView && items.find((item) => item.dataset.seq === url.searchParams.get("step"));
}

function follow(event, address) {
  const item = itemAt(address);
  if (!item) return;
  event.preventDefault();
  choose(item);
  item.focus({ preventScroll: true });
  (tree.contains(event.target) ? pane : tree.closest(".explorer")).scrollIntoView({ block: "nearest" });
}

document.addEventListener("follow", (event) => follow(event, event.detail));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (!event.target.matches("[aria-expanded] .twisty")) return follow(event, link.href);
  event.preventDefault();
  fold(link, isFolded(link));
  refresh();
});

tree.addEventListener("keydown", (event) => {
  const [item, shown] = [event.target, items.filter((each) => !each.hidden)];
  const place = shown.indexOf(item);
  const isOpen = item.getAttribute("aria-expanded") === "true";
  const moves = {
    ArrowDown: () => shown[place + 1],
    ArrowUp: () => shown[place - 1],
    Home: () => shown[0],
    End: () => shown.at(-1),
    ArrowRight: () => (isOpen ? shown[place + 1] : fold(item, true)),
    ArrowLeft: () => (isOpen ? fold(item, false) : ancestorsOf(item).find((above) => !above.hidden)),
  };
  if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const next = moves[event.key]();
  if (!next) return refresh();
  choose(next);
  next.focus({ preventScroll: true });
});

for (const control of [filter, plumbing, troubles]) control.addEventListener("input", refresh);
for (const button of document.querySelectorAll("[data-open]")) {
  button.addEventListener("click", () => {
    for (const item of items) fold(item, button.dataset.open === "true");
    refresh();
  });
}
document.querySelector(".tools").hidden = false;
if (chosen()) mark(chosen());
highlight();
