// CodeMirror, for DuckDB's SQL.

import { h } from "../../dom.js";
import { quote, RESERVED } from "../../parts/queries.js";
import * as cm from "../../vendor/codemirror.js";

const dialect = cm.SQLDialect.define({
  keywords: `${RESERVED.join(" ")} between exclude exists filter interval nulls over partition recursive sample values`,
  types: "bigint blob boolean date decimal double float hugeint int integer timestamp timestamptz uuid varchar",
  builtin: "avg coalesce count date_trunc documents files max median min round samples search strftime sum unnest",
  caseInsensitiveIdentifiers: true,
});

const colours = cm.HighlightStyle.define([
  { tag: cm.tags.keyword, color: "var(--accent)", fontWeight: 600 },
  { tag: [cm.tags.typeName, cm.tags.standard(cm.tags.name)], color: "light-dark(#3b50b2, #a5b8ff)" },
  { tag: [cm.tags.string, cm.tags.number, cm.tags.bool, cm.tags.null], color: "var(--warn)" },
  { tag: cm.tags.special(cm.tags.string), color: "var(--ink)" },
  { tag: cm.tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const theme = cm.EditorView.theme({
  "&.cm-editor": { outline: "none" },
  ".cm-scroller": { maxHeight: "45dvh", font: "0.93rem/1.6 var(--mono)", fontVariantLigatures: "none" },
  ".cm-content": { minHeight: "9rem", padding: "0.9rem 0", caretColor: "var(--ink)" },
  ".cm-gutters": { padding: "0 0.3rem 0 0.6rem", border: 0, background: "none", color: "var(--muted)" },
  ".cm-placeholder": { color: "var(--muted)" },
  "&.cm-focused .cm-matchingBracket": { background: "var(--accent-wash)" },
  ".cm-tooltip": { overflow: "hidden", border: "1px solid var(--edge)", borderRadius: "8px", background: "var(--card)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { maxHeight: "14em", font: "0.87rem/1.5 var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "0.25rem 0.7rem" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent-wash)", color: "var(--ink)" },
  ".cm-completionDetail": { marginLeft: "1em", color: "var(--muted)", fontStyle: "normal" },
});

export function sqlEditor({ text, schema, onrun, onchange }) {
  const element = h("div", { "data-first": true });
  const run = () => {
    onrun();
    return true;
  };
  const view = new cm.EditorView({
    doc: text,
    // In a shadow root its styles are adopted sheets, which the content security policy allows.
    parent: element.attachShadow({ mode: "open" }),
    extensions: [
      // Tab takes an offered completion, and otherwise leaves the editor.
      cm.keymap.of([
        { key: "Mod-Enter", run },
        { key: "Ctrl-Enter", run },
        { key: "Tab", run: cm.acceptCompletion },
        ...cm.closeBracketsKeymap,
        ...cm.defaultKeymap,
        ...cm.historyKeymap,
      ]),
      dialect,
      cm.autocompletion({ icons: false, override: [names(schema), cm.keywordCompletionSource(dialect)] }),
      cm.syntaxHighlighting(colours),
      cm.history(),
      cm.lineNumbers(),
      cm.bracketMatching(),
      cm.closeBrackets(),
      cm.placeholder("select …"),
      cm.EditorView.lineWrapping,
      cm.EditorView.domEventHandlers({ beforeinput: typeOver }),
      cm.EditorView.contentAttributes.of({ "aria-label": "Query", tabindex: "0" }),
      cm.EditorView.updateListener.of((update) => update.docChanged && onchange()),
      theme,
    ],
  });
  element.focus = () => view.focus();
  return {
    element,
    focus: element.focus,
    text: () => view.state.doc.toString(),
    /** Undo brings the old text back. */
    replace(insert) {
      const changes = { from: 0, to: view.state.doc.length, insert };
      view.dispatch({ changes, annotations: cm.isolateHistory.of("full") });
    },
  };
}

/** Left to itself, Chromium gives text typed over a selection a style attribute, which the policy forbids. */
function typeOver({ inputType, data }, view) {
  const { from, to } = view.state.selection.main;
  if (inputType !== "insertText" || !data || from === to) return false;
  const insert = () => view.state.update(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  const handled = view.state.facet(cm.EditorView.inputHandler).some((handle) => handle(view, from, to, data, insert));
  if (!handled) view.dispatch(insert());
  return true;
}

/** Completes every table's name, and the columns of those that the text mentions. */
function names({ names: tables, columnsOf }) {
  const option = (label, detail, boost) => ({ label, detail, boost, apply: quote(label) });
  return async (context) => {
    if (context.tokenBefore(["String", "LineComment", "BlockComment"])) return null;
    const words = new Set(context.state.doc.toString().toLowerCase().match(/[\p{L}\p{N}_-]+/gu));
    const entries = await Promise.all(tables.map(async (table) => {
      const parts = table.split(".");
      const columns = parts.every((part) => words.has(part.toLowerCase())) ? await columnsOf(table).catch(() => []) : [];
      const children = columns.map(([name, type]) => option(name, type.toLowerCase(), 1));
      return [table, { self: option(parts.at(-1), "table"), children }];
    }));
    const bare = entries.flatMap(([, { children }]) => children);
    return cm.schemaCompletionSource({ dialect, schema: Object.fromEntries(entries), tables: bare })(context);
  };
}
