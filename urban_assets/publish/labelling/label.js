// The page's state and its input. sessionStorage holds the name of the labeller of this tab.
const [TAB_LABELLER_KEY, LAST_LABELLER_KEY] = [`urban-labeller-${location.pathname}`, "urban-last-labeller"];
let store, currentIndex, isFinished;

function loadLabeller(name) {
  store = new LabelStore((getElement("name").value = name.trim()));
  writeItem(TAB_LABELLER_KEY, store.labeller, "sessionStorage");
  if (store.labeller) writeItem(LAST_LABELLER_KEY, store.labeller);
  showStay(store.position);
}

function getNotice(labelCount) {
  if (!store.labeller) return _("Type your name and press Enter to begin, or to go on with your own labels.");
  if (unstoredItems.size) return _("This browser cannot keep your labels. Save them before you close the page.");
  if (isFinished && labelCount === stays.length) return _("That was the last stay. Save your labels.");
  if (isFinished) return _("That was the last stay, with {count} left unlabelled. Save your labels.", { count: stays.length - labelCount });
  const earlierCount = store.listRows().length - labelCount;
  return earlierCount ? _("Your labels from earlier samples are saved with these: {count}.", { count: earlierCount }) : "";
}

function renderPage() {
  const stay = stays[currentIndex];
  const indices = [...stays.keys()].filter((index) => stays[index].chain_index === stay.chain_index);
  const labelCount = stays.filter((other, index) => store.getLabel(index)).length;
  const texts = {
    heading: _("Day {index} of {count}: {date}", { index: stay.chain_index + 1, count: stays.at(-1).chain_index + 1, date: stay.date }),
    progress: _("{count} of {total} stays labelled", { count: labelCount, total: stays.length }),
    notice: getNotice(labelCount),
    description: stay.description,
    location: stay.location,
  };
  for (const [id, text] of Object.entries(texts)) {
    if (getElement(id).textContent !== text) getElement(id).textContent = text;
  }
  getElement("save").disabled = !store.listRows().length;
  for (const button of document.querySelectorAll("[aria-pressed]")) button.ariaPressed = button.dataset.key === store.getLabel(currentIndex);
  renderTimeline(store, indices, currentIndex);
  scheduleMaps(indices);
}

// Fast typing must not queue a drawing of the maps for each stay.
let mapRequestId;
function scheduleMaps(indices) {
  cancelAnimationFrame(mapRequestId);
  const shownIndex = currentIndex;
  mapRequestId = requestAnimationFrame(async () => {
    const [stayMap, dayMap] = await mapsPromise;
    renderStayMap(stayMap, stays[shownIndex]);
    renderDayMap(dayMap, store, indices, shownIndex);
    dayMap.onselect = ({ index }) => index in stays && selectStay(index);
    document.body.dataset.drawn = "true";
  });
}

function showStay(index) {
  isFinished = index >= stays.length;
  currentIndex = Math.min(index, stays.length - 1);
  renderPage();
}

function selectStay(index) {
  if (!store.labeller) return getElement("name").focus();
  store.position = Math.max(index, 0);
  showStay(Math.max(index, 0));
}

// Returns the index of the stay to select next, or undefined if `key` has no binding.
function findNextIndex(key) {
  const chainIndex = stays[currentIndex].chain_index;
  return new Map([
    ...Object.keys(data.activityColours).map((code) => [code, currentIndex + 1]),
    ["Backspace", currentIndex],
    ["ArrowLeft", isFinished ? currentIndex : currentIndex - 1],
    ["ArrowRight", currentIndex + 1],
    ["ArrowUp", stays.findIndex((stay) => stay.chain_index === chainIndex - 1)],
    ["ArrowDown", stays.findLastIndex((stay) => stay.chain_index === chainIndex) + 1],
  ]).get(key);
}

function applyKey(key) {
  const nextIndex = findNextIndex(key);
  // An extra keystroke after the last stay must not overwrite its label.
  if (store.labeller && key in data.activityColours && !isFinished) store.setLabel(currentIndex, key);
  if (store.labeller && key === "Backspace") store.setLabel(currentIndex, "");
  selectStay(nextIndex);
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const [key, isArrow] = [event.key.length === 1 ? event.key.toUpperCase() : event.key, event.key.startsWith("Arrow")];
  if (isArrow && event.target.closest(".urban-map")) return;
  // A held key labels once, and so does a held Enter on a button.
  const [isBound, isHeld] = [findNextIndex(key) !== undefined, event.repeat && !isArrow];
  if (isBound || (isHeld && key === "Enter")) event.preventDefault();
  if (isBound && !isHeld) applyKey(key);
});

document.addEventListener("click", (event) => {
  const { key, stay } = event.target.closest("[data-key], [data-stay]")?.dataset ?? {};
  if (key) applyKey(key);
  if (stay) selectStay(Number(stay));
});

window.addEventListener("storage", () => {
  store.reload();
  renderPage();
});
window.addEventListener("beforeunload", (event) => unstoredItems.size && store.listRows().length && event.preventDefault());

getElement("name").addEventListener("change", (event) => loadLabeller(event.target.value));
getElement("labeller").addEventListener("submit", (event) => {
  event.preventDefault();
  loadLabeller(getElement("name").value);
  getElement("name").blur();
});

// The format is JSON Lines, because spreadsheets corrupt long or zero-padded ids in CSV files.
getElement("save").addEventListener("click", () => {
  store.reload();
  const saved_at = new Date().toISOString();
  const lines = store.listRows().map((row) => `${JSON.stringify({ ...row, saved_at })}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = `labels-${data.sampleId}-${store.labeller.replace(/[^\p{L}\p{N}]+/gu, "-")}.jsonl`;
  link.click();
});

loadLabeller(readItem(TAB_LABELLER_KEY, "sessionStorage") ?? "");
if (!store.labeller) {
  getElement("name").value = readItem(LAST_LABELLER_KEY) ?? "";
  getElement("name").focus();
  getElement("name").select();
}
