// A directed graph as an SVG of boxes and arrows.

import { h, svg } from "../../dom.js";
import { layOut } from "./layers.js";

const SPACING = { height: 44, gapX: 36, gapY: 10 };
const [MARGIN, PADDING] = [16, 10];
const LETTERS = 28;
const LARGE = 900;
// It shrinks this far to fit, and scrolls after that.
const LEAST_SCALE = 0.75;

/** A node has `id`, `title`, `note`, `label`, `look` and perhaps `href`. An edge has `from` and `to`. */
export function graph(label, nodes, edges) {
  const ruler = h("canvas").getContext("2d");
  const measure = (text, pixels) => {
    ruler.font = `${pixels}px ${getComputedStyle(document.body).fontFamily}`;
    return Math.ceil(ruler.measureText(shortened(text)).width) + 2 * PADDING;
  };
  const widths = new Map(nodes.map(({ id, title, note }) => [id, Math.max(measure(title, 14), measure(note, 12))]));
  const { places, routes, size } = layOut(widths, edges, SPACING);
  const [width, height] = size.map((length) => length + 2 * MARGIN);
  const lines = routes.map(line);
  const highlight = (id) => routes.forEach(({ ends }, n) => lines[n].classList.toggle("near", ends.includes(id)));

  // Tab goes through them in this order.
  const placed = nodes.map((node) => ({ ...node, ...places.get(node.id) })).sort((a, b) => a.x - b.x || a.y - b.y);
  const picture = svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, role: "group" },
    arrowhead(),
    lines,
    placed.map((node) => box(node, highlight)),
  );
  picture.style.width = `clamp(${width * LEAST_SCALE}px, 100%, ${width}px)`;
  const attributes = { tabindex: 0, role: "region", "aria-label": label };
  const region = h(width > LARGE ? "div.card.lineage.large" : "div.card.lineage", attributes, picture);
  const self = placed.find(({ look }) => look === "self");
  requestAnimationFrame(() => {
    region.scrollLeft = ((MARGIN + self.x + self.width / 2) / width) * region.scrollWidth - region.clientWidth / 2;
  });
  return region;
}

function box({ id, title, note, label, look, href, x, y, width, height }, highlight) {
  const [enter, leave] = [() => highlight(id), () => highlight()];
  return svg(`${href ? "a" : "g"}.node.${look}`,
    {
      transform: `translate(${x} ${y})`,
      "aria-label": label,
      onpointerenter: enter,
      onpointerleave: leave,
      ...(href ? { href, onfocus: enter, onblur: leave } : { role: "img" }),
    },
    svg("title", label),
    svg("rect", { width, height, rx: 8 }),
    svg("text", { x: PADDING, y: 19 }, shortened(title)),
    svg("text.kind", { x: PADDING, y: 35 }, shortened(note)),
  );
}

function line({ points, isBackward }) {
  const curves = points.slice(1).map(([x, y], n) => {
    const [lastX, lastY] = points[n];
    return `C${(lastX + x) / 2} ${lastY} ${(lastX + x) / 2} ${y} ${x} ${y}`;
  });
  const head = isBackward ? "marker-start" : "marker-end";
  return svg("path.line", { d: `M${points[0].join(" ")}${curves.join("")}`, [head]: "url(#arrow)" });
}

const arrowhead = () =>
  svg("marker",
    {
      id: "arrow",
      refX: 7,
      refY: 3.5,
      markerWidth: 7,
      markerHeight: 7,
      markerUnits: "userSpaceOnUse",
      orient: "auto-start-reverse",
    },
    svg("path", { d: "M0 0L7 3.5 0 7z" }),
  );

/** Names in a lake often differ only at the end, so the middle goes. */
function shortened(text) {
  const letters = [...text];
  return letters.length > LETTERS ? letters.toSpliced(LETTERS / 2, letters.length - LETTERS + 1, "…").join("") : text;
}
