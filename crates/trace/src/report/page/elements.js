// What all pages are built of. Names are users' text, so they reach the page only through textContent.
"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const INK = "#1c2530", FAINT = "#5b6878", FONT = "11px system-ui, sans-serif";
const COLOURS = ["#3d8fd1", "#eda63a", "#2fa587", "#a3aebb"], OUTSIDE = "#e9edf2";

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const count = value => value.toLocaleString("en");
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${count(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)))} ${units[unit]}`;
}
const size = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const nanoseconds = time => scaled(time, 1000, ["ns", "µs", "ms", "s"]);
const microseconds = time => nanoseconds(time * 1000);
const share = time => `${(100 * time / data.rankTime).toFixed(1)}%`;

// Sizes a canvas for the screen's pixels, and clears it.
function pen(canvas, width, height) {
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: FONT, textBaseline: "middle" });
}

// Shows the lines that `describe` gives for the point under the pointer.
function explain(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointerleave", () => tip.hidden = true);
  canvas.addEventListener("pointermove", event => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren();
    lines.filter(Boolean).forEach(line => add(tip, "div", line));
    tip.style.left = tip.style.top = 0;
    const beside = (at, length, room) => `${Math.max(0, at + length + 32 > room ? at - length - 14 : at + 14)}px`;
    const [left, top] = [beside(event.clientX, tip.offsetWidth, innerWidth), beside(event.clientY, tip.offsetHeight, innerHeight)];
    Object.assign(tip.style, { left, top });
  });
}

function header(figures) {
  const title = JSON.parse(byId("title").textContent);
  document.title = `${title} · Rankwire report`;
  byId("file").textContent = title;
  for (const [name, value] of Object.entries(figures)) {
    const figure = add(byId("figures"), "div");
    add(figure, "dt", name);
    add(figure, "dd", value);
  }
  data.notes.forEach(note => add(byId("notes"), "p", note, "note"));
  for (const hint of data.hints ?? []) {
    const card = add(byId("hints"), "article", "", hint.fault ? "fault" : "");
    add(card, "h3", hint.title);
    breakable(add(card, "code"), hint.place);
    breakable(add(card, "p"), hint.text);
  }
}

// A long name of C++ breaks between its parts, and a shortened path shows whole when it is pointed at.
function breakable(element, text) {
  text.split(/(?<=::)/).forEach((part, index) => element.append(...index ? [document.createElement("wbr")] : [], part));
  const file = text.replace(/:\d+$/, "");
  if (Object.hasOwn(data.paths, file)) element.title = data.paths[file];
}

function legend(entries) {
  for (const [name, background] of entries) {
    const entry = add(byId("legend"), "span");
    add(entry, "i").style.background = background;
    entry.append(name);
  }
}

// The columns of a table: a title, a class, and what fills a row's cell.
const wordColumn = (title, text) => [title, "word", (cell, row) => cell.append(text(row))];
const nameColumn = (title, text) => [title, "name", (cell, row) => breakable(cell, text(row) || "–")];
const numberColumn = (title, text) => [title, "number", (cell, row) => cell.append(text(row))];
// Each bar is a list of parts, and each part a length and a colour.
const barColumn = (longest, ...bars) => ["", "bar", (cell, row) => bars.forEach(parts => {
  const bar = add(cell, "div");
  for (const [length, background] of parts(row).filter(part => part[0] > 0)) {
    Object.assign(add(bar, "span").style, { width: `${100 * length / longest}%`, background });
  }
})];

// A click on a row shows what `details` puts below it.
function table(holder, { of, rows }, columns, { first = 8, empty, details } = {}) {
  holder.replaceChildren();
  if (!rows.length) return empty && add(holder, "p", empty);
  const body = add(holder, "table"), heading = add(body, "tr");
  columns.forEach(([title, kind]) => add(heading, "th", title, kind === "number" ? kind : ""));
  for (const row of rows.slice(0, first)) {
    const line = add(body, "tr");
    columns.forEach(([, kind, fill]) => fill(add(line, "td", "", kind), row));
    if (!details) continue;
    const below = Object.assign(add(body, "tr", "", "details"), { hidden: true });
    Object.assign(line, { className: "opens", tabIndex: 0, ariaExpanded: false });
    line.onkeydown = event => event.key === "Enter" && line.click();
    line.onclick = () => {
      if (!below.firstChild) details(Object.assign(add(below, "td"), { colSpan: columns.length }), row);
      line.ariaExpanded = below.hidden;
      below.hidden = !below.hidden;
    };
  }
  if (rows.length > first) {
    const more = () => table(holder, { of, rows }, columns, { first: rows.length, details });
    add(holder, "button", `Show ${count(rows.length - first)} more`).onclick = more;
  } else if (of > rows.length) {
    add(holder, "p", `The largest ${count(rows.length)} of ${count(of)}.`, "caption");
  }
}

// How a profile divides time.
const PARTS = [["late senders", COLOURS[1]], ["imbalance", COLOURS[2]], ["the rest of MPI", COLOURS[0]], ["outside MPI", OUTSIDE]];
const parts = ({ time, late, imbalance }, ranks = 1, elapsed = time) =>
  [late, imbalance, time - late - imbalance, elapsed - time].map((length, part) => [length / ranks, PARTS[part][1]]);
const timeOrDash = time => time ? microseconds(time) : "–";
const longestRank = ({ bars }) => Math.max(...bars.map(bar => Math.max(bar.elapsed, bar.cost.time) / bar.count));

function rankBars(holder, { bars }, longest) {
  table(holder, { rows: bars }, [
    wordColumn("", bar => bar.count > 1 ? `ranks ${bar.first}-${bar.last}` : `rank ${bar.first}`),
    barColumn(longest, bar => parts(bar.cost, bar.count, bar.elapsed)),
    numberColumn("in MPI", bar => `${(100 * bar.cost.time / (bar.elapsed || 1)).toFixed(1)}%`),
  ], { first: bars.length, empty: "No rank sent its totals." });
  holder.classList.add("ranks");
}

