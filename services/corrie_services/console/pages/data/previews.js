// A sample's fields and attributes, as its tile and its dialog show them.

import { request, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { size } from "../../format.js";
import { icon } from "../../parts/icons.js";

// Each takes one of the caller's few workers on the server.
const AT_ONCE = 2;
const TINY = 64;

/** A field's bytes, or its `thumbnail`. */
export const fetchField = ({ name, commit }, route, query, signal) =>
  request("GET", url`v1/datasets/${name}/${route}`, { query: { ref: commit, ...query }, signal });

/**
 * Gives `draw(key, field)`, which returns a frame at once and fills it in its turn. An <img> could not
 * send the token, and the content policy allows it no blob, so the picture is a canvas.
 */
export function pictures(dataset, signal, side = 256) {
  const lanes = Array(AT_ONCE).fill(Promise.resolve());

  async function canvas(key, field) {
    const reply = await fetchField(dataset, "thumbnail", { key, field: field.name, size: side }, signal);
    const bitmap = await createImageBitmap(await reply.blob());
    const { width, height } = bitmap;
    const attributes = { width, height, role: "img", "aria-label": `Image of ${key}` };
    const element = h(Math.max(width, height) < TINY ? "canvas.tiny" : "canvas", attributes);
    element.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    return element;
  }

  return (key, field) => {
    const frame = h("div.picture");
    const drawn = lanes.shift().then(() => canvas(key, field)).catch((error) => h("small", error.message));
    lanes.push(drawn.then((content) => fill(frame, content)));
    return frame;
  };
}

/** Anything but a picture: what it is, and how it starts. */
export function fieldPreview({ name, type, format, size: bytes, summary, text, truncated }, { named }) {
  const isOpaque = !["text", "tokens", "array"].includes(type);
  const what = summary || (isOpaque && (format === "bin" ? "Bytes" : format.toUpperCase()));
  const about = [named && name, what, isOpaque && size(bytes)].filter(Boolean).join(" · ");
  return h(`div.preview.${type}`,
    type === "audio" && icon("sound"),
    about && h("small", about),
    text ? h("p", { dir: "auto" }, text, truncated && " …") : bytes === 0 && h("p.muted", "Empty"),
  );
}

export const attributeList = (entries) =>
  entries.length > 0 && h("dl.attributes",
    entries.map(([name, value]) => [h("dt", name), h("dd", [value].flat().join(", "))]),
  );
