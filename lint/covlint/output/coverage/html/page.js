// Renders the file tree and one open file from the JSON blocks of tree.py and file_data.py.
// Text enters the document only as text nodes; the Content-Security-Policy rejects HTML strings.
"use strict";

const METRICS = ["lines", "functions", "branches"];
const MAX_EXPANDED_FILES = 300; // a larger tree starts with its directories collapsed
const CHUNK_LINES = 200;
const MAX_EAGER_LINES = 5000; // a longer file renders each chunk when it nears the viewport
const MAX_EXACT_COUNT = 999_999n;

const getElement = (id) => document.getElementById(id);
const readData = (id) => JSON.parse(getElement(id).textContent);
const formatNumber = new Intl.NumberFormat("en").format;
const formatCompact = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;
const formatScientific = new Intl.NumberFormat("en", {
  notation: "scientific",
  maximumSignificantDigits: 2,
}).format;
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** Return an element. `selector` is a tag name and classes; strings become text nodes. */
function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children);
  return element;
}

function formatLink(key, path, line) {
  return `#${key}=${encodeURIComponent(path).replaceAll("%2F", "/")}${line ? `&line=${line}` : ""}`;
}

function formatCount(count) {
  if (count <= MAX_EXACT_COUNT) return formatNumber(count);
  return count < 10n ** 15n ? formatCompact(count) : formatScientific(count);
}

// File tree

const rootNodes = readData("tree-data");
const listFiles = (nodes) =>
  nodes.flatMap((node) => (node.children ? listFiles(node.children) : node));
const filesByPath = new Map(listFiles(rootNodes).map((file) => [file.path, file]));
const sortOrder = { key: "name", isDescending: false };
const countMissing = (node) => node.lines.total - node.lines.covered;

function compareNodes(first, second) {
  const { key, isDescending } = sortOrder;
  const direction = isDescending ? -1 : 1;
  const byName = compareNames(first.label, second.label);
  if (key === "name") return !first.children - !second.children || direction * byName;
  if (key === "missing") return direction * (countMissing(first) - countMissing(second)) || byName;
  const [firstRatio, secondRatio] = [first, second].map(
    (node) => node[key].covered / node[key].total,
  );
  // A node with nothing to cover has the ratio NaN, and is last in both directions.
  return isNaN(firstRatio) - isNaN(secondRatio) || direction * (firstRatio - secondRatio) || byName;
}

/** Return the sorted `nodes` that match the filter, as `{node, children}` entries. */
function selectNodes(nodes) {
  const query = getElement("filter").value.trim().toLowerCase();
  const hidesCovered = getElement("hide-covered").checked;
  const isMatch = (file) =>
    file.path.toLowerCase().includes(query) &&
    !(hidesCovered && METRICS.every((metric) => file[metric].covered === file[metric].total));
  return nodes
    .toSorted(compareNodes)
    .map((node) => ({ node, children: node.children && selectNodes(node.children) }))
    .filter(({ node, children }) => (children ? children.length : isMatch(node)));
}

function listSelectedFiles(entries = selectNodes(rootNodes)) {
  return entries.flatMap(({ node, children }) => (children ? listSelectedFiles(children) : node));
}

function renderTotalsCell(node, metric) {
  const { covered, total, percent } = node[metric];
  const cell = createElement(`td.${metric}`);
  if (metric === "lines" && total) {
    const bar = createElement("span.bar");
    bar.style.setProperty("--covered", `${(100 * covered) / total}%`);
    cell.append(bar);
  }
  const ratio = total ? `${formatNumber(covered)}/${formatNumber(total)}` : "";
  cell.append(createElement("span.percent", {}, percent), createElement("span.ratio", {}, ratio));
  return cell;
}

function renderTreeRow(node, depth, isExpanded) {
  node.control = node.children
    ? createElement("button", { ariaExpanded: isExpanded }, node.label)
    : createElement("a", { href: formatLink("file", node.path) }, node.label);
  if (node.children) {
    node.control.addEventListener("click", () => {
      node.isExpanded = !isExpanded;
      renderTree();
      node.control.focus();
    });
  }
  const name = createElement("th", { scope: "row" }, node.control);
  name.style.setProperty("--depth", depth);
  const [lines, ...otherCells] = METRICS.map((metric) => renderTotalsCell(node, metric));
  const missing = createElement("td.missing", {}, formatNumber(countMissing(node)));
  return createElement(
    node.children ? "tr.directory" : "tr",
    {},
    name,
    lines,
    missing,
    ...otherCells,
  );
}

function renderTree() {
  const entries = selectNodes(rootNodes);
  const fileCount = listSelectedFiles(entries).length;
  const rows = new DocumentFragment();
  const appendRows = (siblings, depth) => {
    for (const { node, children } of siblings) {
      const isExpanded =
        node.isExpanded ?? (fileCount <= MAX_EXPANDED_FILES || siblings.length === 1);
      rows.append(renderTreeRow(node, depth, isExpanded));
      if (children && isExpanded) appendRows(children, depth + 1);
    }
  };
  appendRows(entries, 0);
  getElement("tree-rows").replaceChildren(rows);
  getElement("tree-status").textContent =
    fileCount === filesByPath.size
      ? ""
      : `${formatNumber(fileCount)} of ${formatNumber(filesByPath.size)} files match. A directory's totals include all of its files.`;
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = sortOrder.isDescending ? "descending" : "ascending";
    button.parentElement.ariaSort = button.dataset.sort === sortOrder.key ? direction : null;
  }
}

function applyFilter() {
  const resetExpansion = (node) => {
    delete node.isExpanded;
    node.children?.forEach(resetExpansion);
  };
  rootNodes.forEach(resetExpansion);
  renderTree();
}

function moveTreeFocus(step) {
  const controls = [getElement("filter"), ...getElement("tree-rows").querySelectorAll("a, button")];
  const index = controls.indexOf(document.activeElement);
  if (index >= 0) controls[index + step]?.focus();
  return index >= 0;
}

// Syntax highlighting, for what C, C++, Objective-C, Rust and Swift have in common

const KEYWORDS =
  "break case catch class const continue default defer do else enum extern fn for func goto guard if impl " +
  "inline let loop match mod namespace pub return static struct switch template throw trait try typedef " +
  "typename union unsafe using var while";
const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*[^]*?(?:\*\/|$))/.source,
    /(?<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.\w*)')/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ].join("|"),
  "g",
);

/** Return, by zero-based line, the `[start, end, className]` of each token of `text`. */
function findTokens(text) {
  const tokensByLine = [];
  let lineIndex = 0;
  let lineStart = 0;
  const findLineEnd = () => (text.indexOf("\n", lineStart) + 1 || text.length + 1) - 1;
  let lineEnd = findLineEnd();
  for (const match of text.matchAll(TOKEN)) {
    const className = match.groups.comment ? "comment" : match.groups.string ? "string" : "keyword";
    const end = match.index + match[0].length;
    for (;;) {
      if (match.index <= lineEnd) {
        const token = [
          Math.max(match.index - lineStart, 0),
          Math.min(end, lineEnd) - lineStart,
          className,
        ];
        (tokensByLine[lineIndex] ??= []).push(token);
      }
      if (end <= lineEnd) break;
      lineIndex += 1;
      lineStart = lineEnd + 1;
      lineEnd = findLineEnd();
    }
  }
  return tokensByLine;
}

/** Append the characters of `text` from `start` to `end` to `parent`, with their `tokens`. */
function appendHighlighted(parent, text, tokens, start, end) {
  let position = start;
  for (const [tokenStart, tokenEnd, className] of tokens) {
    const [from, to] = [Math.max(tokenStart, position), Math.min(tokenEnd, end)];
    if (from >= to) continue;
    parent.append(
      text.slice(position, from),
      createElement(`span.${className}`, {}, text.slice(from, to)),
    );
    position = to;
  }
  parent.append(text.slice(position, end));
  return parent;
}

// Source view

/** Return the nodes of `message`: quoted text as code, and each `PATH:LINE` of the report as a link. */
function renderMessage(message) {
  return message.split(/`([^`]+)`/).flatMap((part, index) => {
    if (index % 2) return createElement("code", {}, part);
    return part.split(/(\S+:\d+)/).map((word) => {
      const [, path, line] = word.match(/^(\S+):(\d+)$/) ?? [];
      return filesByPath.has(path)
        ? createElement("a", { href: formatLink("file", path, line) }, word)
        : word;
    });
  });
}

class SourceView {
  constructor(file) {
    const data = readData(`file-data-${file.index}`);
    const groupByLine = (rows) => Map.groupBy(rows, ([line]) => line);
    const counts = data.counts.split(" ");
    this.file = file;
    this.warnings = data.warnings;
    this.text = data.text?.split("\n") ?? [];
    this.tokens = findTokens(data.text ?? "");
    this.counts = new Map(data.lines.map((line, index) => [line, BigInt(counts[index])]));
    this.excluded = new Set(data.excluded);
    this.conditions = groupByLine(data.conditions);
    this.spans = groupByLine(data.spans);
    this.remarks = groupByLine(data.remarks);
    this.blocks = new Map(data.blocks.map((block) => [block.first, block]));
    this.blockLines = [...this.blocks.keys()];
    this.partialLines = data.lines.filter((line) => this.isPartial(line));
    // Beyond the end of the text, only the lines with a count or a remark have a row.
    const extraLines = [...new Set([...data.lines, ...this.remarks.keys()])]
      .filter((line) => line > this.text.length)
      .sort((first, second) => first - second);
    this.lines = this.text.map((_, index) => index + 1).concat(extraLines);
    this.chunkSize = this.lines.length <= MAX_EAGER_LINES ? MAX_EAGER_LINES : CHUNK_LINES;
    this.chunks = [];
    this.currentLine = 0;
    this.observer = new IntersectionObserver(
      (entries) => {
        for (const entry of entries)
          if (entry.isIntersecting) this.renderChunk(this.chunks.indexOf(entry.target));
      },
      { rootMargin: "200% 0px" },
    );
  }

  listOutcomes(line) {
    return (this.conditions.get(line) ?? [])
      .flatMap((condition) => condition.slice(3))
      .filter((count) => count !== null);
  }

  isPartial(line) {
    return (
      this.counts.get(line) > 0 && (this.spans.has(line) || this.listOutcomes(line).includes("0"))
    );
  }

  renderFile() {
    this.renderHeader();
    for (let start = 0; start < this.lines.length; start += this.chunkSize) {
      const chunk = createElement("div.pending");
      chunk.style.setProperty("--line-count", Math.min(this.chunkSize, this.lines.length - start));
      this.chunks.push(chunk);
    }
    this.chunks.forEach((chunk, index) => {
      if (this.lines.length <= MAX_EAGER_LINES) this.renderChunk(index);
      else this.observer.observe(chunk);
    });
    const source = getElement("source");
    source.style.setProperty("--digits", String(this.lines.at(-1) ?? 0).length);
    source.classList.toggle("has-branches", this.conditions.size > 0);
    source.classList.toggle("has-notes", this.blocks.size + this.remarks.size > 0);
    source.replaceChildren(...this.chunks);
  }

  renderHeader() {
    const { path } = this.file;
    const directory = path.slice(0, path.lastIndexOf("/") + 1);
    getElement("file-name").replaceChildren(
      createElement("a", { href: "#" }, "All files"),
      createElement("span.separator", { ariaHidden: true }, "\u203a"),
      directory && createElement("a", { href: formatLink("filter", directory) }, directory),
      createElement("b", {}, path.slice(directory.length)),
    );
    getElement("file-totals").replaceChildren(
      ...METRICS.filter((metric) => this.file[metric].total).map((metric) => {
        const { covered, total, percent } = this.file[metric];
        const ratio = createElement(
          "span.ratio",
          {},
          ` ${formatNumber(covered)}/${formatNumber(total)}`,
        );
        return createElement("span", {}, createElement("b", {}, percent), ` ${metric}`, ratio);
      }),
    );
    getElement("file-warnings").replaceChildren(
      ...this.warnings.map((text) => createElement("p.notice", {}, text)),
    );
    getElement("next-block").hidden = getElement("previous-block").hidden = !this.blocks.size;
  }

  /** Fill the chunk at `index`. A group is some notes, and the rows up to the next note. */
  renderChunk(index) {
    const chunk = this.chunks[index];
    if (!chunk?.classList.contains("pending")) return;
    chunk.classList.remove("pending");
    this.observer.unobserve(chunk);
    let group = null;
    const chunkLines = this.lines.slice(index * this.chunkSize, (index + 1) * this.chunkSize);
    for (const [offset, line] of chunkLines.entries()) {
      const block = this.blocks.get(line);
      const notes = this.renderNotes(line, block);
      if (block || !group || (notes.length && line > group.lastLine)) {
        const lastLine = block?.last ?? line;
        group = { rows: createElement("div.rows"), notes: createElement("div.notes"), lastLine };
        const noteLineCount = chunkLines.findLastIndex((next) => next <= lastLine) - offset + 1;
        group.notes.style.setProperty("--line-count", noteLineCount);
        chunk.append(createElement("div.group", {}, group.notes, group.rows));
      }
      group.notes.append(...notes);
      group.rows.append(this.renderRow(line));
    }
  }

  renderNotes(line, block) {
    const notes = [];
    if (block) {
      const range = block.last > line ? `Lines ${line}\u2013${block.last}` : `Line ${line}`;
      const fix = block.fix
        ? [createElement("span.fix", {}, "Fix: ", ...renderMessage(block.fix))]
        : [];
      const label = createElement("b", {}, `${range}: `);
      notes.push(
        createElement(
          "p.reason",
          { id: `reason-${line}` },
          label,
          ...renderMessage(block.cause),
          ...fix,
        ),
      );
    }
    for (const [, label, text] of this.remarks.get(line) ?? []) {
      notes.push(
        createElement(
          "p.remark",
          {},
          createElement("b", {}, `${label} line ${line}: `),
          ...renderMessage(text),
        ),
      );
    }
    return notes;
  }

  renderRow(line) {
    const count = this.counts.get(line);
    const countCell = createElement("span.count");
    let state = "plain";
    if (this.excluded.has(line)) {
      state = "excluded";
      Object.assign(countCell, { textContent: "excl.", title: "Excluded by a marker" });
    } else if (count !== undefined) {
      state = count ? (this.isPartial(line) ? "partial" : "covered") : "uncovered";
      countCell.textContent = formatCount(count);
      if (count > MAX_EXACT_COUNT) countCell.title = formatNumber(count);
    }
    const [, remarkLabel] = this.remarks.get(line)?.[0] ?? [];
    if (remarkLabel)
      countCell.append(
        createElement("b", { title: remarkLabel }, remarkLabel === "Corrected" ? "*" : "?"),
      );
    const link = createElement(
      "a.number",
      { href: formatLink("file", this.file.path, line), tabIndex: -1 },
      line,
    );
    const cells = [link, countCell, this.renderBranchCount(line), this.renderCode(line)];
    return createElement(`div.row.${state}`, { id: `line-${line}` }, ...cells);
  }

  renderCode(line) {
    const [text, tokens] = [this.text[line - 1] ?? "", this.tokens[line - 1] ?? []];
    const code = createElement("code");
    let position = 0;
    for (const [, start, end] of this.spans.get(line) ?? []) {
      if (end <= position) continue;
      appendHighlighted(code, text, tokens, position, start);
      const mark = createElement("mark", { title: "Never executed" });
      code.append(appendHighlighted(mark, text, tokens, Math.max(start, position), end));
      position = end;
    }
    return appendHighlighted(code, text, tokens, position, text.length);
  }

  renderBranchCount(line) {
    const outcomes = this.listOutcomes(line);
    if (!outcomes.length) return createElement("span");
    const takenCount = outcomes.filter((count) => count !== "0").length;
    const label = `${takenCount} of ${outcomes.length} branches taken`;
    return createElement(
      takenCount < outcomes.length ? "button.branch-count.partial" : "button.branch-count",
      {
        title: label,
        ariaLabel: label,
        ariaExpanded: false,
        onclick: () => this.toggleConditions(line),
      },
      `${takenCount}/${outcomes.length}`,
    );
  }

  /** Show or hide the counts of each condition of `line`; `isShown` forces a state. */
  toggleConditions(line, isShown) {
    const row = getElement(`line-${line}`);
    const button = row.querySelector("button");
    if (!button) return;
    button.ariaExpanded = isShown ??= button.ariaExpanded !== "true";
    row.querySelector(".conditions")?.remove();
    if (!isShown) return;
    const renderOutcome = (name, count) => {
      if (count === "0") return createElement("b", {}, `never ${name}`);
      return createElement(
        "span",
        {},
        count === null ? "" : `${name} ${formatNumber(BigInt(count))}\u00d7`,
      );
    };
    const items = this.conditions.get(line).map(([, column, index, trueCount, falseCount]) => {
      const excerpt =
        index === null ? "" : this.text[line - 1].slice(index).replace(/^(.{24}).+/, "$1\u2026");
      const position = [
        createElement("span.quiet", {}, `column ${column}`),
        createElement("code", {}, excerpt),
      ];
      return createElement(
        "li",
        {},
        ...position,
        renderOutcome("true", trueCount),
        renderOutcome("false", falseCount),
      );
    });
    row.append(createElement("ul.conditions", {}, ...items));
  }

  /** Mark `line` as current, and scroll to it unless it is visible. 0 selects no line. */
  selectLine(line) {
    document.querySelector(".row[aria-current]")?.removeAttribute("aria-current");
    const rowIndex = this.lines.indexOf(line);
    this.currentLine = rowIndex < 0 ? 0 : line;
    const [blockNumber, blockCount] = [this.blockLines.indexOf(line) + 1, this.blocks.size];
    const position = blockNumber ? `${blockNumber} of ` : "";
    const status = `${position}${blockCount} uncovered block${blockCount === 1 ? "" : "s"}`;
    getElement("block-status").textContent = blockCount ? status : "";
    if (rowIndex < 0) return;
    for (const offset of [-1, 0, 1])
      this.renderChunk(Math.floor(rowIndex / this.chunkSize) + offset);
    const row = Object.assign(getElement(`line-${line}`), {
      ariaCurrent: "location",
      tabIndex: -1,
    });
    if (blockNumber) row.setAttribute("aria-describedby", `reason-${line}`);
    if (!isInViewport(row, innerHeight / 5)) row.scrollIntoView({ block: "center" });
    row.focus({ preventScroll: true });
  }

  /** Select the next (`step` 1) or previous (-1) of `lines`, wrapping around, and return it. */
  moveSelection(lines, step) {
    if (!lines.length) return 0;
    let origin = this.currentLine;
    if (!origin || !isInViewport(getElement(`line-${origin}`), 0)) {
      const rows = [...document.querySelectorAll(".row")];
      origin =
        Number(rows.find((row) => isInViewport(row, 0))?.id.slice("line-".length) ?? 1) - 0.5;
    }
    const line =
      step > 0
        ? (lines.find((next) => next > origin) ?? lines[0])
        : (lines.findLast((previous) => previous < origin) ?? lines.at(-1));
    history.replaceState(null, "", formatLink("file", this.file.path, line));
    this.selectLine(line);
    return line;
  }
}

function isInViewport(element, bottomMargin) {
  const { top } = element.getBoundingClientRect();
  return (
    top >= getElement("file-header").getBoundingClientRect().bottom - 1 &&
    top < innerHeight - bottomMargin
  );
}

// Navigation

const reportTitle = document.title;
let sourceView = null;

function renderLocation() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const file = filesByPath.get(parameters.get("file"));
  const previousFile = sourceView?.file;
  getElement("overview").hidden = Boolean(file);
  getElement("file").hidden = !file;
  document.title = file ? `${file.path}: ${file.lines.percent} of lines` : reportTitle;
  if (file !== previousFile) {
    sourceView?.observer.disconnect();
    getElement("source").replaceChildren();
    sourceView = file && new SourceView(file);
    sourceView?.renderFile();
    scrollTo(0, 0);
    if (file) getElement("file-name").focus();
  }
  if (file) {
    sourceView.selectLine(Number(parameters.get("line")));
    return;
  }
  if (parameters.has("filter")) getElement("filter").value = parameters.get("filter");
  if (parameters.has("filter") || !getElement("tree-rows").firstChild) applyFilter();
  getElement("unknown-file").hidden = !parameters.has("file");
  getElement("unknown-file").textContent = `This report has no file ${parameters.get("file")}.`;
  previousFile?.control?.focus();
}

function openAdjacentFile(step) {
  const files = listSelectedFiles();
  const file = files[files.indexOf(sourceView?.file) + step];
  if (file) location.hash = formatLink("file", file.path);
}

function moveToPartialLine(step) {
  const line = sourceView?.moveSelection(sourceView.partialLines, step);
  if (line) sourceView.toggleConditions(line, true);
}

const moveToBlock = (step) => sourceView?.moveSelection(sourceView.blockLines, step);

function showOverview() {
  if (!sourceView) return;
  location.hash = "";
  renderLocation();
}

const KEY_ACTIONS = new Map([
  ["n", () => moveToBlock(1)],
  ["p", () => moveToBlock(-1)],
  ["N", () => moveToPartialLine(1)],
  ["P", () => moveToPartialLine(-1)],
  ["]", () => openAdjacentFile(1)],
  ["[", () => openAdjacentFile(-1)],
  ["u", showOverview],
  ["?", () => getElement("help").togglePopover()],
  [
    "/",
    () => {
      showOverview();
      getElement("filter").focus();
      getElement("filter").select();
    },
  ],
]);

function handleKey(event) {
  const hasModifier =
    (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (hasModifier || event.isComposing) return;
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    if (moveTreeFocus(event.key === "ArrowDown" ? 1 : -1)) event.preventDefault();
  } else if (event.target === getElement("filter")) {
    if (event.key === "Enter") openAdjacentFile(1);
  } else if (KEY_ACTIONS.has(event.key)) {
    event.preventDefault();
    KEY_ACTIONS.get(event.key)();
  }
}

for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => {
    const key = button.dataset.sort;
    sortOrder.isDescending = key === sortOrder.key ? !sortOrder.isDescending : key === "missing";
    sortOrder.key = key;
    renderTree();
  });
}
getElement("filter").addEventListener("input", applyFilter);
getElement("hide-covered").addEventListener("change", applyFilter);
getElement("next-block").addEventListener("click", () => moveToBlock(1));
getElement("previous-block").addEventListener("click", () => moveToBlock(-1));
addEventListener("keydown", handleKey);
addEventListener("hashchange", renderLocation);
const maxLineCount = Math.max(...rootNodes.map((node) => node.lines.total));
getElement("tree").style.setProperty("--ratio-length", 2 * formatNumber(maxLineCount).length + 1);
history.scrollRestoration = "manual";
renderLocation();
