// Extracted text as paragraphs, lists and tables. It reads them as corpus/records/structure.py does.

import { h } from "../dom.js";

const ITEM = /^\s*(?:[-–*+•▪◦●○■]|((?:\d{1,3}|[a-zA-L]|[ivx]+|[IVX]+)[.)]|\(\w{1,3}\)))\s+/;
const RULE = /^[\s|:]*-{3}[\s|:-]*$/;
const CELL_EDGE = /(?<=^| )\|(?= |$)/g;

const isRow = (line) => line?.text.includes(" | ") || line?.text.startsWith("| ");
const indent = (line) => line.text.search(/\S/);

/**
 * `inline(start, end)` draws a span of the text. `hasHeader(line)` says whether a table's first row,
 * with its `text` and `start`, names the columns. A line that is one of the `headings` shows as one.
 */
export function prose(text, { inline = (start, end) => text.slice(start, end), hasHeader = () => true, headings = [] } = {}) {
  const lines = linesOf(text);
  const [blocks, titles] = [[], new Set(headings)];
  let open = []; // The lists that the next item can join, outermost first.
  for (let at = 0; at < lines.length; ) {
    const line = lines[at];
    if (titles.has(line.text) && !line.follows && !lines[at + 1]?.follows) {
      open = [];
      blocks.push(h("h3", inline(line.start, line.end)));
      at += 1;
      continue;
    }
    const rows = tableAt(lines, at);
    const item = !rows && line.text.match(ITEM);
    const run = rows ?? paragraphAt(lines, at, item);
    const [start, end] = [line.start, run.at(-1).end];
    if (item) {
      open = open.filter((list) => list.indent <= indent(line));
      addItem(open, blocks, indent(line), item[1], inline(start + item[0].length, end));
    } else if (!rows && open.length && indent(line)) {
      open.at(-1).element.lastChild.append(h("p", inline(start + indent(line), end)));
    } else {
      open = [];
      blocks.push(rows ? table(rows, inline, hasHeader(line)) : h("p", inline(start, end)));
    }
    at += run.length;
  }
  return h("div.prose", blocks);
}

/** An `inline` for `prose` that marks some `[start, end]` spans, which may overlap. */
export function marking(text, spans) {
  const ordered = spans.toSorted(([a], [b]) => a - b);
  return (start, end) => {
    const parts = [];
    for (const span of ordered) {
      const [from, to] = [Math.max(span[0], start), Math.min(span[1], end)];
      if (from >= to) continue;
      parts.push(text.slice(start, from), h("mark", text.slice(from, to)));
      start = to;
    }
    return [...parts, text.slice(start, end)];
  };
}

/** Where a quotation is in a text: at `hint`, or else wherever it stands. The server counts code points. */
export function spanOf(text, quotation, hint = 0) {
  let start = 0;
  for (let points = 0; points < hint && start < text.length; points++) start += text.codePointAt(start) > 0xffff ? 2 : 1;
  if (!text.startsWith(quotation, start)) start = text.indexOf(quotation);
  return start < 0 ? null : [start, start + quotation.length];
}

/** The lines that are not blank. One `follows` another if no blank line is between them. */
function linesOf(text) {
  const lines = [];
  for (const { 0: line, index: start } of text.matchAll(/[^\n]+/g)) {
    if (line.trim()) lines.push({ text: line, start, end: start + line.length, follows: lines.at(-1)?.end === start - 1 });
  }
  return lines;
}

/** Two rows or more. A row of one cell has no bar, so it counts only between others. */
function tableAt(lines, first) {
  const goesOn = (at) => lines[at]?.follows && isRow(lines[at]);
  if (!isRow(lines[first])) return null;
  let end = first + 1;
  while (goesOn(end) || (lines[end]?.follows && goesOn(end + 1))) end++;
  return end - first > 1 ? lines.slice(first, end) : null;
}

/** A line, and those that were wrapped from it. */
function paragraphAt(lines, first, isItem) {
  const goesOn = (line, at) => line?.follows && !ITEM.test(line.text) && !tableAt(lines, at) && (!isItem || indent(line));
  let end = first + 1;
  while (goesOn(lines[end], end)) end++;
  return lines.slice(first, end);
}

function addItem(open, blocks, indent, label, content) {
  const tag = label ? "ol" : "ul";
  if (open.at(-1)?.indent === indent && open.at(-1).element.localName !== tag) open.pop();
  if (open.at(-1)?.indent !== indent) {
    const element = h(tag);
    if (open.length) open.at(-1).element.lastChild.append(element);
    else blocks.push(element);
    open.push({ indent, element });
  }
  const item = open.at(-1).element.appendChild(h("li", content));
  // A quotation can leave items out, so each keeps its own number.
  if (label) item.style.listStyleType = `"${label} "`;
}

function table(lines, inline, hasHeader) {
  // Markdown has a bar at both ends. In extracted text, one at the start is an empty cell.
  const isFenced = /^\|.*\|\s*$/.test(lines[0].text);
  const rows = lines.filter((line) => !RULE.test(line.text)).map((line) => cellsOf(line, isFenced));
  const width = rows.reduce((most, cells) => Math.max(most, cells.length), 0);
  const row = (cells, isHeader) =>
    h("tr", Array.from({ length: width }, (_, at) => {
      const [start, end] = cells[at] ?? [0, 0];
      return h(isHeader && start < end ? "th" : "td", inline(start, end));
    }));
  const head = hasHeader && rows.length > 1 && h("thead", row(rows.shift(), true));
  return h("div.rows", { tabindex: 0 }, h("table", head, h("tbody", rows.map((cells) => row(cells)))));
}

function cellsOf({ text, start }, isFenced) {
  const edges = [-1, ...Array.from(text.matchAll(CELL_EDGE), (bar) => bar.index), text.length];
  const cells = edges.slice(1).map((end, at) => {
    const cell = text.slice(edges[at] + 1, end);
    const from = start + end - cell.trimStart().length;
    return [from, from + cell.trim().length];
  });
  const isEmpty = ([from, to]) => from === to;
  if (isFenced && isEmpty(cells.at(-1))) cells.pop();
  if (isFenced && isEmpty(cells[0])) cells.shift();
  return cells;
}
