// One labeller's labels, in localStorage. Each label has a key of its own, so that no tab can
// overwrite another's. Keys and values hold stay indices, activity codes and times of labelling only.
const unstoredItems = new Map();

function readItem(key, storageName = "localStorage") {
  try {
    return unstoredItems.get(key) ?? window[storageName].getItem(key);
  } catch {
    return null;
  }
}

// If storage is full or blocked, the item lasts only as long as the page.
function writeItem(key, value, storageName = "localStorage") {
  try {
    window[storageName].setItem(key, value);
    unstoredItems.delete(key);
  } catch {
    unstoredItems.set(key, String(value));
  }
}

class LabelStore {
  /** The latest answer for each stay of any sample, as {fields, activity, labelledAt}. */
  #answers = new Map();

  constructor(labeller) {
    this.labeller = labeller;
    this.reload();
  }

  reload() {
    this.#answers.clear();
    for (const [sampleId, rows] of Object.entries(data.samples)) {
      const prefix = this.#getPrefix(sampleId);
      const version1Labels = JSON.parse(readItem(prefix) ?? "{}");
      rows.forEach((fields, index) => {
        const [activity, labelledAt] = JSON.parse(readItem(`${prefix}\n${index}`)) ?? [version1Labels[index], 0];
        const previous = this.#answers.get(this.#getStayKey(fields));
        if (activity === undefined || previous?.labelledAt > labelledAt) return;
        this.#answers.set(this.#getStayKey(fields), { fields, activity, labelledAt });
      });
    }
  }

  getLabel(index) {
    return this.#answers.get(this.#getStayKey(data.samples[data.sampleId][index]))?.activity;
  }

  /** An empty `activity` clears the label. */
  setLabel(index, activity) {
    const [fields, labelledAt] = [data.samples[data.sampleId][index], Date.now()];
    writeItem(`${this.#getPrefix()}\n${index}`, JSON.stringify([activity, labelledAt]));
    this.#answers.set(this.#getStayKey(fields), { fields, activity, labelledAt });
  }

  /** Returns the rows to save, with those of the samples that earlier pages showed. */
  listRows() {
    const answers = [...this.#answers.values()].filter(({ activity }) => activity);
    return answers.map(({ fields, activity }) => ({ ...fields, activity, labeller: this.labeller }));
  }

  /** The index at which work stopped, which is the stay count after the last stay. */
  get position() {
    const firstUnlabelledIndex = data.stays.findIndex((stay, index) => !this.getLabel(index));
    return Number(readItem(`${this.#getPrefix()}\nposition`) ?? (firstUnlabelledIndex < 0 ? data.stays.length : firstUnlabelledIndex));
  }

  set position(index) {
    writeItem(`${this.#getPrefix()}\nposition`, index);
  }

  #getPrefix(sampleId = data.sampleId) {
    return `urban-labels-${sampleId}-${this.labeller.toLowerCase()}`;
  }

  #getStayKey({ user_id, time }) {
    return `${time} ${user_id}`;
  }
}
