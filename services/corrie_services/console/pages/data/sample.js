// One sample in full, and the correction of its label.

import { get, post, request, save, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { size } from "../../format.js";
import { field as labelled, openDialog } from "../../parts/dialogs.js";
import { icon } from "../../parts/icons.js";
import { action, failure, load, toast } from "../../parts/states.js";
import { draft, go, whileOpen } from "../../place.js";
import { attributeList, fetchField, fieldPreview, pictures } from "./previews.js";

const LARGE = 1024;

/** `relabelled(sample, hasMoved)` is called once a new label is committed to the ref that is shown, maybe after others. */
export function openSample(dataset, key, relabelled) {
  const closed = new AbortController();
  const body = h("div.sample");
  const dialog = openDialog("dialog.wide", key, body);
  whileOpen(dialog, "sample", key);
  dialog.addEventListener("close", () => closed.abort());
  load(body, async () => {
    const sample = await readSample(dataset, key);
    const draw = pictures(dataset, closed.signal, LARGE);
    const mayCorrect = dataset.info.writable && sample.label !== null;
    const done = (...outcome) => {
      dialog.close();
      relabelled(...outcome);
    };
    return [
      h("div.fields", sample.fields.map((field) => fieldInFull(dataset, sample, field, draw, closed.signal))),
      h("div.about",
        attributeList(Object.entries({ label: sample.label, ...sample.attributes }).filter(([, v]) => v !== null)),
        mayCorrect && labelForm(dataset, sample, done),
      ),
    ];
  });
}

const readSample = ({ name, commit }, key) => get(url`v1/datasets/${name}/sample`, { ref: commit, key });

function fieldInFull(dataset, { key, fields }, field, draw, signal) {
  const content = () => fetchField(dataset, "content", { key, field: field.name });
  const base = key.split("/").pop();
  const file = fields.length > 1 ? `${base}.${field.name}` : base.includes(".") ? base : `${base}.${field.format}`;
  const scrolling = { tabindex: 0, role: "group", "aria-label": `Start of ${field.name}` };
  return h("section",
    field.type === "image" ? draw(key, field) : h("div.start", scrolling, fieldPreview(field, { named: false })),
    h("div.bar",
      h("small.grow", `${field.name} · ${size(field.size)}`),
      field.type === "audio" && player(content, signal),
      action("button.quiet", { "aria-label": `Download ${field.name}` }, [icon("download"), "Download"],
        async () => save(await content(), file)),
    ),
  );
}

/** Through Web Audio, since the content policy gives an <audio> element no source. */
function player(content, signal) {
  let audio;
  const stop = () => audio?.state !== "closed" && audio?.close();
  signal.addEventListener("abort", stop);
  return action("button.quiet", {}, [icon("sound"), "Play"], async () => {
    const bytes = await (await content()).arrayBuffer();
    stop();
    if (signal.aborted) return;
    audio = new AudioContext();
    const buffer = await audio.decodeAudioData(bytes).catch(() => {
      throw new Error("This browser cannot play it. Download it instead.");
    });
    const source = new AudioBufferSourceNode(audio, { buffer });
    source.connect(audio.destination);
    source.start();
  });
}

/** Main takes corrections by review, and a tag or a commit takes none: those get a new branch. */
function labelForm(dataset, sample, done) {
  const { name, ref, refs, info } = dataset;
  const needsBranch = ref === "main" || !dataset.mayCommit;
  const label = labelInput(info, sample.label);
  const branch = h("input", { value: freeName(`${name}-labels`, refs), required: true, spellcheck: "false" });
  const [errors, button] = [h("div"), h("button.primary", needsBranch ? "Save on a new branch" : "Save")];

  const relabel = (to) => post(url`v1/datasets/${name}/relabel`, {
    labels: { [sample.key]: label.value() },
    ref: to,
    message: `Relabel ${sample.key} in ${name}`,
  });

  async function saveHere() {
    const head = (await get(url`v1/refs/${ref}/log`, { limit: 1 })).commits[0].id;
    const hasMoved = head !== dataset.commit;
    const present = hasMoved ? (await readSample({ name, commit: head }, sample.key)).label : sample.label;
    if (![sample.label, label.value()].includes(present)) {
      sample.label = present;
      throw new Error(`Someone has since labelled it ${present}. Save again to replace that.`);
    }
    dataset.commit = (await relabel(ref)).commit;
    const now = await readSample(dataset, sample.key);
    if (info.classes.length && !info.classes.includes(now.label)) info.classes.push(now.label);
    done(now, hasMoved);
  }

  async function saveOnBranch() {
    const made = await post("v1/refs", { name: branch.value.trim(), source: dataset.commit });
    const { commit } = await relabel(made.name).catch(async (error) => {
      // Only after a refusal is it sure that the branch holds nothing.
      if (error.problem?.status < 500) await request("DELETE", url`v1/refs/${made.name}`);
      throw error;
    });
    const now = await readSample({ name, commit }, sample.key);
    toast(`${now.key} is now labelled ${now.label}, on the new branch ${made.name}. Merge it when you are done.`);
    draft("data.place").set(sample.key);
    if (!dataset.signal.aborted) go({ ref: made.name });
  }

  const onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    if (label.value() === sample.label) return fill(errors, failure(new Error("That is its label already.")));
    button.ariaBusy = "true";
    fill(errors);
    await (needsBranch ? saveOnBranch() : saveHere()).catch((error) => fill(errors, failure(error)));
    button.ariaBusy = null;
  };
  return h("form", { onsubmit, "aria-label": "Correct the label" },
    label.fields,
    needsBranch && labelled("New branch", branch, `It starts from ${ref}, which stays as it is.`),
    errors,
    button,
  );
}

/** A class is picked rather than typed, so that a slip of the finger makes no new one. */
function labelInput({ classes, label_type }, present) {
  if (!classes.length) {
    const step = label_type === "int64" ? 1 : "any";
    const number = h("input", { type: "number", step, value: present, required: true });
    // The browser takes 007 for a number, and the server for a name.
    const value = () => (/^-?[1-9]\d*$/.test(number.value) ? number.value : String(number.valueAsNumber));
    return { fields: labelled("Correct label", number), value };
  }
  const name = h("input", { required: true });
  const more = h("div");
  const onchange = () => fill(more, !picker.value && labelled("Name of the new class", name));
  const picker = h("select", { onchange },
    classes.map((each) => h("option", { value: each, selected: each === present }, each)),
    h("option", { value: "" }, "A new class…"),
  );
  return { fields: [labelled("Correct label", picker), more], value: () => picker.value || name.value.trim() };
}

function freeName(wanted, refs) {
  const taken = new Set(refs.map(({ name }) => name));
  let name = wanted;
  for (let number = 2; taken.has(name); number++) name = `${wanted}-${number}`;
  return name;
}
